"""Access logs, syslog, and logs that declare their fields."""

import datetime
import logging.handlers
import socket

import pytest

from streamtree.errors import SettingsError, StreamtreeError
from streamtree.fields import Fields
from streamtree.formats import ReadOptions, decode_messages
from tests.files.decoding import decode, decode_with_restarts, opened, records_in, rest_of
from tests.files.reading import read, values

REQUEST = '- - [04/Mar/2024:10:00:00 +0000] "GET /a HTTP/1.1" 504 12'
FIELDS = {
    **{"client": "192.0.2.1", "ident": "-", "user": "-", "time": "04/Mar/2024:10:00:00 +0000"},
    **{"method": "GET", "path": "/a", "protocol": "HTTP/1.1", "status": "504", "bytes": "12"},
}
COMBINED = f'192.0.2.1 {REQUEST} "-" "curl"'
AGENT = {"referrer": "-", "agent": "curl"}
W3C = """#Software: Microsoft Internet Information Services 10.0
#Fields: date time cs-method sc-status
2024-03-04 10:00:00 GET 200
2024-03-04 10:00:01 PUT
#Date: 2024-03-04 11:00:00
#Fields: date time sc-status time-taken cs-method
2024-03-04 11:00:00 404 15 -
"""
ZEEK = (
    "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.resp_p\tquery\tlabel\n"
    "#types\ttime\tport\tstring\tenum\n"
    '1700000000.5\t53\t"a b\t1\n1700000001.0\t-\t(empty)\t2\n#close\t2023-11-14-23-00-00\n'
)


@pytest.mark.parametrize(
    ("line", "more"),
    [
        (f"shop.example:443 {COMBINED}", AGENT | {"vhost": "shop.example:443"}),
        (f"localhost 192.0.2.1 {REQUEST}", {"vhost": "localhost"}),
        (f"10.0.0.1, {COMBINED}", AGENT | {"client": "10.0.0.1, 192.0.2.1"}),
        (f"{COMBINED} 60.0", AGENT | {"extra.1": "60.0"}),
        (f"192.0.2.1 {REQUEST} 1534 ", {"extra.1": "1534"}),
        (
            f'{COMBINED} "a, b" rt=0.5 uct="0.1" [pool 1] 0.2, 0.3 : 0.4 502',
            AGENT
            | {"extra.1": "a, b", "extra.rt": "0.5", "extra.uct": "0.1", "extra.2": "pool 1"}
            | {"extra.3": "0.2, 0.3 : 0.4", "extra.4": "502"},
        ),
    ],
)
def test_an_access_log_keeps_what_its_server_adds(save, line, more):
    path = save(f"{line}\n" * 2, "access.log")
    assert decode(path) == [FIELDS | more] * 2
    with opened(path) as source:
        assert set(source.field_names()) >= set(more)


def test_the_time_after_the_agent_is_a_number(save):
    path = save(f"{COMBINED} 60.0\n{COMBINED}\nshop:80 {COMBINED} 0.01\n", "access.log")
    assert values(read(path, Fields("status")), "extra.1") == [60, None, 0.01]
    assert decode(path) == decode_with_restarts(path)


SYSLOG = {
    "Mar  4 02:11:09 web1 sshd[311]: Failed password, for root": {
        **{"time": "Mar  4 02:11:09", "host": "web1", "program": "sshd", "pid": "311"},
        "message": "Failed password, for root",
    },
    "2024-03-04T02:11:09.5+01:00 2001:db8::1 kernel: [1.5] usb: gone": {
        **{"time": "2024-03-04T02:11:09.5+01:00", "host": "2001:db8::1", "program": "kernel"},
        "message": "[1.5] usb: gone",
    },
    "<34>Oct 11 22:14:15 su: denied": {
        **{"time": "Oct 11 22:14:15", "program": "su", "message": "denied"},
        **{"facility": "auth", "severity": "crit"},
    },
    "Mar  4 02:11:10 web1 last message repeated 2 times": {
        **{"time": "Mar  4 02:11:10", "host": "web1", "message": "last message repeated 2 times"}
    },
    '<165>1 2003-10-11T22:14:15Z h app - ID47 [a@1 n="3" q="\\"\\]"][b] \ufeffAn event': {
        **{"time": "2003-10-11T22:14:15Z", "host": "h", "program": "app", "pid": "-"},
        **{"msgid": "ID47", "data.a@1.n": "3", "data.a@1.q": '"]', "message": "An event"},
        **{"facility": "local4", "severity": "notice"},
    },
    "\tat some.where": "the line is not in a syslog format",
}


def test_syslog_is_recognised_in_files_and_read_from_messages(save):
    path = save("\n".join(SYSLOG), "messages")
    messages = decode_messages([line.encode() for line in SYSLOG], ReadOptions(format="syslog"))
    assert decode(path) == decode(path, 1) == records_in(messages) == list(SYSLOG.values())


@pytest.mark.parametrize("facility", ["kern", "cron", "authpriv", "local7"])
def test_a_priority_is_read_as_pythons_handler_meant_it(facility):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        handler = logging.handlers.SysLogHandler(server.getsockname(), facility)
        handler.append_nul = False
        handler.emit(logging.makeLogRecord({"msg": "1 - h a 1 - - hi", "levelname": "WARNING"}))
        handler.close()
        (record,) = records_in(decode_messages([server.recv(99)], ReadOptions(format="syslog")))
    assert (record["facility"], record["severity"], record["message"]) == (
        facility,
        "warning",
        "hi",
    )


def test_a_w3c_log_may_declare_new_fields_half_way(save):
    path = save(W3C, "u_ex240304.log")
    day = {"date": "2024-03-04"}
    expected = [
        day | {"time": "10:00:00", "cs-method": "GET", "sc-status": "200"},
        "the row has 3 fields, not 4",
        day | {"time": "11:00:00", "sc-status": "404", "time-taken": "15", "cs-method": "-"},
    ]
    assert decode(path) == decode_with_restarts(path) == decode(path, format="w3c") == expected
    assert values(read(path, Fields("sc-status")), "cs-method") == ["GET", None]


def test_cloudfront_puts_tabs_between_values(save):
    path = save("#Version: 1.0\n#Fields: a b\n1\tx y\n", "log")
    assert decode(path) == [{"a": "1", "b": "x y"}]


@pytest.mark.parametrize("name", ["dns.log", "dns.tsv"])
def test_a_zeek_log_has_its_declared_fields_and_types(save, name):
    path = save(ZEEK, name)
    first, second = decode(path)
    assert first["ts"] == datetime.datetime(2023, 11, 14, 22, 13, 20, 500_000)
    assert (first["query"], second["label"]) == ('"a b', "2")
    assert values(read(path), "id.resp_p") == [53, None]
    assert values(read(path), "ts.hour") == [22, 22]


def test_a_followed_log_waits_for_the_rest_of_its_directives(save):
    path = save(ZEEK[:30], "dns.log")
    with opened(path, follow=True) as source:
        assert rest_of(source) == []
        with path.open("a") as file:
            file.write(ZEEK[30:])
        assert rest_of(source) == decode(path)


def test_a_log_that_declares_nothing_is_refused(save):
    with pytest.raises(StreamtreeError, match="declares the log's fields"):
        decode(save("1 2\n"), format="zeek")


@pytest.mark.parametrize(
    "line",
    [
        "2024-03-04 10:00:00,123 INFO started",
        "2024-03-04T10:00:00Z INFO main: started, at last",
        "[Mon Mar 04 10:00:00 2024] [error] [client 192.0.2.1] no file, no folder",
        "[2024-03-04 10:00:00] production.ERROR: failed, retrying",
        "WARNING:root:failed, retrying",
        "2024/03/04 10:00:00 [error] 5#5: open() failed, client: 192.0.2.1, server: a",
    ],
)
def test_an_unknown_log_points_to_a_pattern(save, line):
    with pytest.raises(SettingsError, match="--pattern"):
        decode(save(f"{line}\n" * 3, "app.log"))


@pytest.mark.parametrize("time", ["2024-03-04 10:00:00", "Mon Mar 4 10:00:00 UTC 2024"])
def test_a_table_that_begins_with_a_time_is_no_log(save, time):
    assert decode(save(f"{time},123,up\n" * 2, "log")) == [{"1": time, "2": "123", "3": "up"}] * 2
