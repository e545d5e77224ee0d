site_name: feedline
site_description: Fast, exact training data, from files to a model
site_dir: build/site
# So that the pages can be opened as files, with no server.
use_directory_urls: false
strict: true
exclude_docs: hooks/
watch: [src, examples]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Recipes:
      - Pre-training: recipes/pretraining.md
      - Detection: recipes/detection.md
      - Classification: recipes/classification.md
      - Click model: recipes/clicks.md
      - The training loop: recipes/training-loop.md
  - Guide:
      - Basics:
          - Concepts: concepts.md
          - Operations: operations.md
          - Schemas: schemas.md
          - Order and resuming: order.md
      - Reading and writing:
          - TFRecord: tfrecord.md
          - TensorFlow Datasets: tfds.md
          - WebDataset and loose files: webdataset.md
          - MindRecord: mindrecord.md
          - Writing MindRecord: mindrecord-writing.md
          - Parquet: parquet.md
          - CSV: tables.md
          - Frames and Hugging Face: frames.md
          - Line files: line-files.md
          - Compression: compression.md
          - Indexes: indexes.md
          - Object stores: object-stores.md
      - Columns and text:
          - Expressions: expressions.md
          - Text: text.md
          - Batching: batching.md
          - Packing: packing.md
          - Ragged batches: ragged.md
      - Images:
          - Image datasets: images.md
          - Image steps: image-steps.md
          - Decoding: image-decoding.md
          - Masks and boxes: detection.md
      - Training:
          - Frameworks: frameworks.md
          - Scaling out: scaling.md
          - Performance: performance.md
      - Tools:
          - The command: command.md
          - File tools: file-tools.md
          - Extending: extending.md
  - Moving from a framework:
      - Running a program unedited: run.md
      - From TensorFlow: tensorflow.md
      - TensorFlow names: tensorflow-names.md
      - From MindSpore: mindspore.md
      - MindSpore names: mindspore-names.md
  - Reference:
      - Overview: reference/index.md
      - Sources: reference/sources.md
      - Dataset: reference/dataset.md
      - Iterators: reference/iterators.md
      - Expressions: reference/expressions.md
      - Column types: reference/columns.md
      - Image steps: reference/image.md
      - Text: reference/text.md
      - File tools and writers: reference/files.md
      - Errors: reference/errors.md
      - Extensions: reference/ext.md
      - Drop-in layers: reference/compat.md
      - The command: reference/command.md
  - Project:
      - Installing and platforms: platforms.md
      - Limits: limits.md
      - Architecture: architecture.md
      - Design notes: design.md
      - Contributing: repository/CONTRIBUTING.md
      - Changelog: repository/CHANGELOG.md
      - License: repository/LICENSE.md

theme:
  name: material
  # The theme's fonts would come from another host.
  font: false
  icon:
    logo: material/transit-connection-horizontal
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
      toggle: {icon: material/weather-night, name: Use the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
      toggle: {icon: material/weather-sunny, name: Use the light theme}
extra_css: [site.css]

markdown_extensions:
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that GitHub makes, which tests/test_docs.py checks.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences

hooks: [docs/hooks/links.py, docs/hooks/reference.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks/signatures.py]
            docstring_style: google
            docstring_section_style: list
            docstring_options: {ignore_init_summary: true, returns_multiple_items: false, returns_named_value: false}
            members_order: source
            separate_signature: true
            show_signature_annotations: true
            line_length: 80
            show_attribute_values: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
