#!/usr/bin/env bash
# Passes if a test case fails in the program that was built from headers with planted faults.
# Usage: planted_fault.sh PROGRAM CASE
output=$("$1" --test-case="$2" 2>&1) && {
    echo "the fault went unnoticed: $output"
    exit 1
}
grep -E 'test cases: +1 \| +0 passed \| +1 failed' <<<"$output"
