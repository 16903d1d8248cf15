version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - makezero
    - nilnesserr
    - reassign
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      # An error is sometimes quoted with %v so that its kind is not passed on.
      errorf: false
  exclusions:
    generated: strict
    rules:
      # A Close whose failure matters is called and checked in line. A deferred
      # one only lets go of what was read.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      - linters: [errcheck]
        path: _test\.go
        text: '\.Close` is not checked'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
