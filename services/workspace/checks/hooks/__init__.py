"""Files that are copied into a check's sandbox, where they meet the test runner whatever started it.

Each takes Wakeline's variables away before any test runs, chooses the tests of `chosen.txt`, and writes a report to
`reports/`: `{"tests": [[name, status]], "stopped": bool}`. A name may start with the absolute path of its file.
The Python files run on the project's interpreter, from 3.7, under another package name.
"""
