site_name: dfs
site_description: Feature selection for tables too wide or too large for the usual tools
strict: true
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  anchors: warn

nav:
  - index.md
  - Tutorials:
      - tutorials/mixed-table.md
      - tutorials/markers.md
      - tutorials/speech.md
      - tutorials/cluster.md
  - Guide:
      - selectors.md
      - input-files.md
      - formats.md
      - studies.md
      - discoveries.md
      - evaluation.md
      - clusters.md
  - Methods:
      - method.md
      - slcca.md
      - reference-methods.md
      - projections.md
      - measurements.md
  - Reference:
      - api.md
      - commands.md
      - store-format.md
      - architecture.md

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            heading_level: 3
