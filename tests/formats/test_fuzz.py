"""A seeded slice of the fuzzer: on the cached machine code, and with every index checked."""

import json
import os
import subprocess
import sys

import fuzzing
import text_fuzzing


def test_mutated_files_agree_with_fastavro_or_are_refused():
    outcomes = fuzzing.fuzz(1500, seed=1)
    assert min(outcomes["agreed"], outcomes["refused"]) > 100


def test_no_mutated_file_makes_the_decoder_read_outside_a_buffer():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    printed = subprocess.check_output([sys.executable, fuzzing.__file__, "1000", "2"], env=checked)
    outcomes = json.loads(printed)
    assert min(outcomes["agreed"], outcomes["refused"]) > 40


def test_the_rows_of_random_text_are_those_that_python_finds():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    printed = subprocess.check_output([sys.executable, text_fuzzing.__file__, "3000"], env=checked)
    outcomes = json.loads(printed)
    assert (len(outcomes), min(outcomes.values()) > 300) == (4, True)
