"""``python stopwatch.py RESULT.json run ...`` is ``python -m monai.bundle run ...``, and notes where the time goes.

It only watches Ignite's engines, so it treats every bundle alike.
"""

import json
import re
import runpy
import sys
import time
from pathlib import Path


def main():
    result = Path(sys.argv.pop(1))
    sys.path.pop(0)  # this folder's modules would hide others of the same name

    import torch
    from ignite.engine import Engine, Events
    from monai.engines import Trainer

    notes = {"imported": time.time(), "engines": [], "epochs": [], "steps": []}
    run = Engine.run

    def now():
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.time()

    def watched(engine, *args, **options):
        trains = isinstance(engine, Trainer)
        if trains:
            last = Events.ITERATION_COMPLETED(lambda _, count: count % engine.state.epoch_length == 0)
            engine.add_event_handler(Events.EPOCH_STARTED, lambda: notes["epochs"].append(now()))
            engine.add_event_handler(last, lambda: notes["steps"].append(now() - notes["epochs"][-1]))
        start = now()
        state = run(engine, *args, **options)
        notes["engines"].append({"trains": trains, "start": start, "end": now()})
        return state

    Engine.run = watched
    runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
    # The peak that getrusage gives would include the parent's.
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024
    result.write_text(json.dumps(notes | {"done": time.time(), "peak_bytes": peak}))


if __name__ == "__main__":
    main()
