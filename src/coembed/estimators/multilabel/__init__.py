"""`MultiLabelClassifier` and its parts."""
