"""E2B's API. docs/e2b.md says what it offers.

In the front process, `control` serves the REST API over `registry` and `shelf`, while `commands`,
`files` and `interpreter` serve what E2B has inside each sandbox. In a worker, `machine` passes
their requests to a supervisor in the sandbox, whose source is in lib/.
"""
