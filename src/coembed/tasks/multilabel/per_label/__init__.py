"""A tagger whose labels are fitted apart, at a cost that follows the non-zeros of X and Y.

Label j scores a row x by ``b_j + x' U v_j + x' r_j``, and minimises

    sum_i c_ij logistic_ij + |v_j|^2 / 2 + sum_f r_jf^2 / (2 residual a_jf) + 0.1/2 (b_j - b0_j)^2,

where b0 is the log-odds of its frequency. Rules settle the rest before that: `directions` gives U,
`pattern` the features f with their shares a, and `shortlists` the rows i with their counts c.
"""
