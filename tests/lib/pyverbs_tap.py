#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""usage: pyverbs_tap.py DIRECTORY --dev DEVICE

Run the copy of rdma-core's tests in DIRECTORY/tests, and report them as TAP.
"""
import importlib
import os
import sys
import unittest


class TapResult(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.errors.clear()
        self.failures.clear()
        self.skipped.clear()

    def stopTest(self, test: unittest.TestCase) -> None:
        super().stopTest(test)
        problems = "".join(text for _, text in self.errors + self.failures)
        for line in problems.splitlines():
            print(f"#  | {line}")
        name = test.id().removeprefix("tests.")
        skip = f" # SKIP {self.skipped[0][1]}" if self.skipped else ""
        print(f"{'not ok' if problems else 'ok'} {self.testsRun} {name}{skip}", flush=True)


def main() -> None:
    directory = sys.argv.pop(1)
    sys.path[:0] = [directory, f"{directory}/tests"]
    tests = importlib.import_module("tests")
    tests.parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromModule(tests)
    planned = suite.countTestCases()
    result = TapResult()
    suite.run(result)
    print(f"1..{planned}", flush=True)
    # pyverbs can crash as the interpreter exits, on any device.
    os._exit(0 if 0 < planned == result.testsRun else 1)


if __name__ == "__main__":
    main()
