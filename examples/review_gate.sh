#!/usr/bin/env bash
# Fail a CI job unless every agent approves the branch: review_gate.sh BASE [AGENT AGENT ...]
set -euo pipefail

base=${1:?Name the branch to compare with, such as origin/main.}
shift
[ $# -gt 0 ] || set -- claude codex

schema=$(mktemp)
trap 'rm -f "$schema"' EXIT
cat > "$schema" <<'END'
{
  "type": "object",
  "properties": {"approve": {"type": "boolean"}, "reason": {"type": "string"}},
  "required": ["approve", "reason"]
}
END

judge='
import json, sys

results = json.load(sys.stdin)
if not isinstance(results, list):
    results = [results]
approvals = []
for result in results:
    verdict = result.get("data") or {"approve": False, "reason": result.get("header") or result["message"]}
    approvals.append(verdict["approve"])
    print(result.get("agent", "locum"), "approves:" if verdict["approve"] else "objects:", ascii(verdict["reason"]))
sys.exit(0 if all(approvals) else 1)
'

git diff --end-of-options "$base...HEAD" |
    locum ask "${@/#/--agent=}" --schema "$schema" --json Is this change safe to merge? - |
    python3 -c "$judge"
