"""Runs built functions side by side, and kills some of them just after a write has landed."""

import collections
import itertools
import json
import os
import queue
import re
import signal
from concurrent.futures import ThreadPoolExecutor

from stack import Lambda
from support import BINARIES, SCHEDULE, sqs_event

AT_ONCE = 3
SWEEP_TRIES = 5


class Mortal(Lambda):
    """A function whose own process can be killed, and not only its emulator."""

    def __init__(self, name, caller, env, folder):
        self.caller, self.pid_file, script = caller, folder / f"{caller}.pid", folder / caller
        script.write_text(f'#!/bin/sh\necho $$ > "{self.pid_file}"\nexec "{BINARIES}/lakereflex-{name}"\n')
        script.chmod(0o755)
        super().__init__(script, env)

    def kill(self):
        os.kill(int(self.pid_file.read_text()), signal.SIGKILL)


class Turmoil:
    """`watch` sees every write of a function, before any other call is answered."""

    def __init__(self, bucket, tap, random, watch):
        self.bucket, self.tap, self.random, self.watch = bucket, tap, random, watch
        self.numbers, self.started, self.dead = itertools.count(), {}, set()
        self.idle, self.leases = collections.defaultdict(queue.SimpleQueue), collections.defaultdict(set)
        self.fuses, self.sweeps = {}, []
        tap.refuses, tap.after = lambda call: call.caller in self.dead, self.after

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for function in self.started.values():
            function.__exit__()

    def after(self, call):
        if not call.writes or call.caller in self.dead:
            return
        self.watch(call)
        self.leases[call.caller] |= {(call.key, holder) for holder in re.findall(rb'"holder": ?"(\w+)"', call.body)}
        fuses = self.fuses.get(call.caller.split("-")[0])
        if fuses:
            fuses[0] -= 1
            if not fuses[0]:
                del fuses[0]
                self.dead.add(call.caller)
                self.started[call.caller].kill()
                self.age_leases(call.caller)

    def age_leases(self, caller):
        """Stands in for the 30 seconds after which the leases of a dead function are free."""
        for key, holder in self.leases[caller]:
            lease = json.loads(self.bucket.get(key)) if key in self.bucket.keys(key) else {}
            if lease.get("holder") == holder.decode() and lease["expires"]:
                self.bucket.put(key, json.dumps(lease | {"expires": 1}))

    def plan_kills(self, name, count, most_writes):
        """Each comes so many of that function's writes after the last, at most."""
        self.fuses[name] = [self.random.randint(1, most_writes) for _ in range(count)]

    def start(self, name):
        caller = f"{name}-{next(self.numbers)}"
        env = self.tap.env(caller) | {"LAKEREFLEX_CONFIG": self.bucket.env["LAKEREFLEX_CONFIG"]}
        self.started[caller] = Mortal(name, caller, env, self.bucket.cli.folder).__enter__()
        return self.started[caller]

    def invoke(self, name, event):
        """`None` if the function was killed."""
        try:
            function = self.idle[name].get_nowait()
        except queue.Empty:
            function = self.start(name)
        try:
            reply = function.invoke(event if event is SCHEDULE else sqs_event(event))
        except (OSError, ValueError):
            if function.caller not in self.dead:
                raise
        if function.caller in self.dead:
            return None
        self.idle[name].put(function)
        return reply

    def deliver(self, events, *others):
        """Each event is a function's name and what it gets: never, once or twice. `others` run among them."""
        copies = itertools.cycle((2, 1, 0, 1))
        tasks = [lambda event=event: self.invoke(*event) for event in events for _ in range(next(copies))] + [*others]
        self.random.shuffle(tasks)
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda task: task(), tasks))

    def sweep(self):
        self.sweeps.append(self.invoke("sweep", SCHEDULE) or {"errorMessage": "killed"})
        return self.sweeps[-1]

    def settle(self):
        """Kills no more, and sweeps until no request has used up its retries."""
        assert self.dead
        self.fuses.clear()
        for _ in range(SWEEP_TRIES):
            reply = self.sweep()
            if (reply.get("failures"), reply.get("unfinished")) == (0, []):
                return
        raise AssertionError([function.output() for name, function in self.started.items() if "sweep" in name])
