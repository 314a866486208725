version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1003: functions exported to C have C's names. The other three are off by default.
      checks: [all, -ST1003, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
