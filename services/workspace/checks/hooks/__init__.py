"""Files that are copied into a check's sandbox and load into the test runner, whichever script starts it.

Each removes Wakeline's variables before any test runs, selects the tests in `chosen.txt`, and writes a report to
`reports/`: `{"tests": [[name, status]], "stopped": bool}`. A name may start with the absolute path of its file. The
Python files run on the project's interpreter, from 3.7, under another package name.

A script that goes on to start a runner sees the variables until then. A Mocha that starts while another's tests are
running in the same process is taken for part of a test, and is not counted. A known runner that has no hook, such as
AVA, counts as one failed test if it fails in the same step as a runner that has one.
"""
