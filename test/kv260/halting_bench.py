"""A bench whose receiver stops until the core is full, which even stalls on both ends never do."""

import itertools

from tiercel_hw.bench import Bench


class HaltingBench(Bench):
    def run(self):
        receiver = self.outputs["data"]
        for cycles in itertools.islice(itertools.cycle(range(1, 50, 3)), 10_000):
            receiver.active = False
            super().run(200)
            receiver.active = True
            if super().run(cycles):
                return True
        return False
