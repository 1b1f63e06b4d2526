site_name: easthaven-env
site_description: Easthaven solitaire as a fast, exact reinforcement-learning environment
use_directory_urls: false  # So that site/index.html opens with no server. Searching needs one.

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - The game:
      - Rules and deals: rules.md
      - Tasks: tasks.md
      - Playing and watching: playing.md
  - Train an agent:
      - The scoreboard: scoreboard.md
      - Training: training.md
      - The torch network: network.md
  - Evaluate a policy:
      - Evaluation: evaluation.md
      - Baseline agents: agents.md
      - The exam and true values: exam.md
      - Luck and mistakes: luck.md
      - Solver: solver.md
      - Clusters: cluster.md
  - Use the env:
      - Environment: environment.md
      - Other RL libraries: integrations.md
      - JAX: jax.md
      - Search: search.md
      - Language models: text.md
      - Speed: speed.md
  - Figures:
      - Results: results.md
      - Methods: methods.md
  - Reference:
      - Commands: reference/commands.md
      - Public names: public.md
      - easthaven_env: reference/env.md
      - Adapters and JAX: reference/adapters.md
      - Solver, files and pictures: reference/tools.md
      - Agents: reference/agents.md
      - Training: reference/training.md
      - File formats: files.md
  - Contributing:
      - Code, checks and recipes: contributing.md
      - Inside the code: internals.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site fetches nothing from other hosts.
  icon:
    logo: material/cards-playing-outline
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search:
      separator: '[\s\-.,:()=`"/]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, experiments]
          options:
            filters: public
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
