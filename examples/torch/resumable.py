"""Trains for longer than its time limit: at the warning it saves and exits with 99, and its next attempt goes on.

  xce submit --time-limit 4h --signal USR1@90s --requeue-on 99 -- python3 resumable.py [STEPS [SECONDS_PER_STEP]]
"""
import os
import signal
import sys
import time

is_warned = False


def on_warning(_signal, _frame):
    global is_warned
    is_warned = True


# Before the slow imports: until there is a handler, the warning would end the process.
signal.signal(signal.SIGUSR1, on_warning)

import torch

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
pause = float(sys.argv[2]) if len(sys.argv) > 2 else 0
path = f"checkpoint-{os.environ['XCE_JOB_ID']}.pt"

torch.manual_seed(0)
x = torch.randn(64, 2)
y = x @ torch.tensor([[2.0], [-1.0]])
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
done = 0

if os.path.exists(path):
    saved = torch.load(path)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["done"]
    print(f"resumed after step {done}", flush=True)

for step in range(done + 1, steps + 1):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    print(f"step {step}", flush=True)
    time.sleep(pause)
    if is_warned:
        # A kill in the middle of the save must leave the last checkpoint whole.
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "done": step}, f"{path}.new")
        os.replace(f"{path}.new", path)
        print(f"saved after step {step}", flush=True)
        sys.exit(99)

print("weights", *(f"{weight:.2f}" for weight in model.weight[0].tolist()))
