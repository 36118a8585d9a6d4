site_name: baconian
site_description: Reinforcement learning on TensorFlow static graphs

theme:
  name: material
  font: false # The site loads nothing from another host.
  features: [navigation.tabs, navigation.sections, navigation.indexes, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

hooks: [docs/site_hooks.py]
watch: [baconian, examples]
exclude_docs: |
  /*.py
  __pycache__/
not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # Reading the source is enough, and imports no TensorFlow.
            docstring_style: null
            extensions: [docs/api_filter.py]
            filters:
              - "!^_"
              - "^__(version|call)__$"
              - "^_(pass|launch|is_ended|call_func|state_transit)$" # public, for subclasses
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Learn:
      - learn/first-ten-minutes.md
      - learn/stockroom.md
      - learn/log-to-device.md
  - How to:
      - how-to/index.md
      - Train and use:
          - how-to/choose-an-algorithm.md
          - how-to/train.md
          - how-to/change-settings.md
          - how-to/resume.md
          - how-to/use-an-agent.md
          - how-to/compare-with-a-rule.md
          - how-to/watch.md
          - how-to/callbacks.md
          - how-to/export.md
          - how-to/open-a-strangers-run.md
          - how-to/from-stable-baselines3.md
      - Set up a task:
          - how-to/own-environment.md
          - how-to/wrappers.md
          - how-to/masks.md
          - how-to/metrics.md
          - how-to/images.md
          - how-to/memory.md
          - how-to/goals.md
          - how-to/explore.md
      - Use data or a model:
          - how-to/fixed-data.md
          - how-to/judge-without-an-environment.md
          - how-to/demonstrations.md
          - how-to/plan.md
          - how-to/models.md
      - Run experiments:
          - how-to/suites.md
          - how-to/plot.md
          - how-to/tune.md
          - how-to/trackers.md
      - Go faster:
          - how-to/devices.md
          - how-to/many-environments.md
          - how-to/tensor-env.md
          - how-to/cluster.md
          - how-to/workers.md
      - Extend:
          - how-to/own-network.md
          - how-to/change-a-loss.md
          - how-to/add-an-algorithm.md
          - how-to/scripts.md
          - how-to/records.md
  - Reference:
      - reference/index.md
      - reference/commands.md
      - reference/settings.md
      - reference/examples.md
      - reference/limits.md
      - reference/algorithm-interface.md
      - Formats:
          - reference/run-folder.md
          - reference/checkpoints.md
          - reference/tables.md
          - reference/episode-files.md
          - reference/suite-files.md
          - reference/reports.md
          - reference/exports.md
          - reference/networks.md
          - reference/templates.md
      - Python API:
          - reference/api/baconian.md
          - reference/api/experiment.md
          - reference/api/algo.md
          - reference/api/algo.dynamics.md
          - reference/api/envs.md
          - reference/api/checking.md
          - reference/api/study.md
          - reference/api/testing.md
          - reference/api/tf.md
          - reference/api/core.md
          - reference/api/config.md
          - reference/api/common.md
      - Project:
          - repository/CHANGELOG.md
          - repository/CONTRIBUTING.md
  - Background:
      - background/index.md
      - Design:
          - background/concepts.md
          - background/environment-rules.md
          - background/trust.md
          - background/compile-cache.md
          - background/architecture.md
      - Algorithms:
          - background/ppo.md
          - background/replay.md
          - background/dqn.md
          - background/actor-critics.md
          - background/mpo-and-awr.md
          - background/recurrent.md
          - background/exploration.md
          - background/fixed-data.md
          - background/model-based.md
          - background/tdmpc2.md
      - Benchmarks:
          - background/benchmarks/index.md
          - background/benchmarks/returns.md
          - background/benchmarks/hard-tasks.md
          - background/benchmarks/fixed-data.md
          - background/benchmarks/speed.md
          - background/benchmarks/scaling.md
          - background/benchmarks/reliability.md
