"""Record traces and logs of a small shop under injected faults, with the real OpenTelemetry SDK.

The shop runs on loopback, one process for each pod. It needs packages that the project does not:

    python -m venv shop-venv
    shop-venv/bin/pip install -r scripts/shop/requirements.txt
    shop-venv/bin/python -m scripts.shop captures --seeds 1 2 3

Each capture is a folder of OTLP files, `captures/outage-1`, beside the right answer,
`captures/outage-1.json`. `scripts/eval_captures.py` scores the report against those answers.

Record on an idle machine. Other work slows the shop down, which is a change that nobody injected.
An answer's `scheduling_delay_ms` stays under about 2 if that has not happened.
"""
