# `make docs` builds the site. Its navigation is that of docs/README.md: add a new page there.
site_name: mgrc_hw
site_dir: build/site
strict: true
hooks: [docs/site/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
  runs/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Nothing is fetched, since many lab computers are offline.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette: {primary: blue grey, accent: deep orange}
extra_css: [site/style.css]
extra:
  polyfills: [site/iframe-worker.js]

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
