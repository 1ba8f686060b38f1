from noisekit.progress import Progress
from noisekit.stopping import Stop


class OnUpdate(Progress):
    def __init__(self, listener):
        self.listener = listener

    def update(self, phase, done, total, run=None):
        self.listener(phase, done, total)


def stopping_at(step):
    """The `progress` and `stop` of a training that is to be stopped after a step."""
    stop = Stop()
    return {"stop": stop, "progress": OnUpdate(lambda phase, done, total: done == step and stop.request())}
