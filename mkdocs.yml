site_name: metricprop
site_description: A distance metric for every row, learned from a few labels
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            inherited_members: true
            members_order: source
            filters: ["!^_"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - tables.md
  - labelling.md
  - regression.md
  - retrieval.md
  - large.md
  - choosing.md
  - variant.md
  - Plugins:
      - plugins/index.md
      - plugins/loss.md
      - plugins/graph.md
      - plugins/solver.md
      - plugins/predictor.md
  - Methods:
      - methods/margin.md
      - methods/default.md
      - methods/isd.md
      - methods/frome.md
      - methods/ismets.md
  - Measurements:
      - results.md
      - speed.md
      - reproducing.md
  - Reference:
      - limits.md
      - api.md
      - cli.md
      - files.md
      - model-files.md
      - contributing.md
