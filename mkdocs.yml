site_name: napari-subpixel
site_description: Multi-frame super-resolution for napari
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - A first result: index.md
  - Recording a stack: recording.md
  - Tutorials:
      - tutorials/hyperstack.md
      - tutorials/video.md
      - tutorials/raw.md
      - tutorials/movie.md
  - Using it:
      - widgets.md
      - command.md
      - scripting.md
      - fluorescence.md
      - series.md
      - files.md
  - Judging a result:
      - diagnostics.md
      - uncertainty.md
  - Methods:
      - adaptive.md
      - thorough.md
      - methods.md
      - reproductions.md
  - Reference:
      - figures.md
      - api.md
      - architecture.md

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the internet

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

extra_css: [style.css]

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/.templates
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
