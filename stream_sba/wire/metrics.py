"""A server's status for Prometheus."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stream_sba.errors import naming, needing
from stream_sba.wire.protocol import Message

with needing("prometheus-client", "metrics"):
    from prometheus_client import CollectorRegistry, Metric, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

_COUNTERS = {
    "rows": "Rows taken",
    "lost": "Rows missing or dropped",
    "dropped": "Rows dropped under overload",
    "repeated": "Rows that came twice or late",
    "events": "Final events",
}


class Metrics:
    """The server replaces `status` as it goes. Streams' names and labels are left out: they may be people's."""

    def __init__(self, status: Message) -> None:
        self.status = status

    def collect(self) -> Iterator[Metric]:
        status = self.status
        for name, meaning in _COUNTERS.items():
            yield CounterMetricFamily(f"stream_sba_{name}", meaning, status["totals"][name])
        delay = max((stream["delay"] for stream in status["streams"]), default=0)
        yield GaugeMetricFamily("stream_sba_streams", "Open streams", len(status["streams"]))
        yield GaugeMetricFamily("stream_sba_delay_seconds", "The longest recent wait of any stream's rows", delay)


@contextmanager
def exporting(port: int, status: Message) -> Iterator[Metrics]:
    metrics, registry = Metrics(status), CollectorRegistry()
    registry.register(metrics)
    with naming(f"cannot offer metrics on port {port}"):
        server, _ = start_http_server(port, "127.0.0.1", registry)
    with server:  # its thread is a daemon, and is not waited for: it looks up only twice a second
        yield metrics
        threading.Thread(target=server.shutdown, daemon=True).start()
