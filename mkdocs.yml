site_name: coembed
site_description: Convex recommenders, taggers, link predictors and tensor completion
site_dir: build/site
use_directory_urls: false  # So that the site also works when opened from disk.
exclude_docs: hooks/
watch: [README.md, src]

theme:
  name: material
  font: false  # Web fonts would be fetched from another host.
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks:
  - docs/hooks/generated_pages.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks/estimators.py]
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

# index.md, licence.md and all under reference/ are made by docs/hooks/generated_pages.py.
nav:
  - Start:
      - index.md
      - coming-from.md
  - Guides:
      - recommending.md
      - shop.md
      - time-and-order.md
      - rules.md
      - long-tail.md
      - context.md
      - multilabel.md
      - text.md
      - links.md
      - graphs.md
      - tensors.md
      - sensors.md
      - regression.md
  - Your data:
      - files.md
      - columns.md
      - times.md
      - array-files.md
      - features.md
      - splits.md
  - Running a model:
      - updating.md
      - evaluating.md
      - report.md
      - serving.md
      - export.md
      - scale.md
      - safety.md
  - Background:
      - certificate.md
      - objectives.md
      - penalties.md
      - benchmarks.md
      - paper.md
      - architecture.md
  - Reference:
      - Overview: reference.md
      - reference/commands.md
      - reference/Recommender.md
      - reference/ContextRecommender.md
      - reference/MultiLabelClassifier.md
      - reference/LinkPredictor.md
      - reference/TensorCompleter.md
      - reference/TensorRegressor.md
      - reference/functions.md
      - reference/results.md
      - reference/report.md
      - model-file.md
      - licence.md
