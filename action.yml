name: memplan check
description: Fails the job unless the models of memplan.toml fit their device.
inputs:
  file:
    description: The project's file.
    default: memplan.toml
  baseline:
    description: The JSON of an earlier check, to compare with.
    default: ""
  max-growth:
    description: How much more than its baseline a model may need, such as 5% or 100M.
    default: ""
  headroom:
    description: Memory that must stay free, such as 10% or 500M.
    default: ""
  junit:
    description: Where to write JUnit XML.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      # As variables, the inputs stay text.
      env:
        FILE: ${{ inputs.file }}
        BASELINE: ${{ inputs.baseline }}
        MAX_GROWTH: ${{ inputs.max-growth }}
        HEADROOM: ${{ inputs.headroom }}
        JUNIT: ${{ inputs.junit }}
      run: |
        "$GITHUB_ACTION_PATH/scripts/run" check ${BASELINE:+"--baseline=$BASELINE"} \
          ${MAX_GROWTH:+"--max-growth=$MAX_GROWTH"} ${HEADROOM:+"--headroom=$HEADROOM"} \
          ${JUNIT:+"--junit=$JUNIT"} -- "$FILE"
