site_name: metricprop
site_description: A distance metric for every row, learned from a few labels
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }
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
not_in_nav: /parts/*.md
nav:
  - index.md
  - gallery.md
  - Building methods:
      - choosing.md
      - variant.md
      - plugins/index.md
      - The contract: plugins/contract.md
      - plugins/loss.md
      - plugins/shape.md
      - plugins/graph.md
      - plugins/solver.md
      - plugins/predictor.md
      - plugins/pilot.md
      - plugins/column.md
      - plugins/backend.md
      - plugins/testing.md
  - Working with a table:
      - tables.md
      - labelling.md
      - uncertainty.md
      - regression.md
      - retrieval.md
      - tuning.md
      - large.md
  - Methods:
      - methods/default.md
      - methods/scatter.md
      - methods/convex.md
      - methods/margin.md
      - methods/published.md
      - methods/isd.md
      - methods/frome.md
      - methods/ismets.md
  - Measurements:
      - results.md
      - papers.md
      - speed.md
      - reproducing.md
  - Reference:
      - glossary.md
      - parts/index.md
      - api.md
      - cli.md
      - files.md
      - model-files.md
      - limits.md
      - contributing.md
