#!/bin/bash
# Runs cells of bash. envd_contexts.py has the protocol, and makes a command of each cell.
unset E2B_KERNEL
trap 'return 130 2>/dev/null' INT
while IFS= read -r -d '' -u 60 _e2b_cell; do
    if eval "$_e2b_cell"; then
        :
    else
        printf '{"type":"error","name":"ExitStatus","value":"%d","traceback":""}\n' $? >&61
    fi
    printf '\0\1' >&61
done
