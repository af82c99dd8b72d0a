"""Files that are copied into a check's sandbox and load into the test runner, whichever script starts it.

Each removes Wakeline's variables before any test runs, selects the tests in `chosen.txt`, and writes a report to
`reports/`: `{"tests": [[name, status]], "stopped": bool}`. A name may start with the absolute path of its file. The
Python files run on the project's interpreter, from 3.7, under another package name.
"""
