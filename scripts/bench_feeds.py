"""Benchmarks of the other feeds, on synthetic data.

python scripts/bench_feeds.py messages mail gkg
"""

import argparse
import random
import tempfile
from pathlib import Path

from measuring import command, hardware, seconds_and_memory, timed

from cormel_import import messages_load
from cormel_import.sources.feeds.messages.synthetic import synthetic_message


def messages(work):
    """Batches of 5,000 against the same code with a transaction per message, on a warm server."""
    command("generate", work / "seed", "--files", 1, "--trees", 1)
    command("load", work / "seed", "--db", work / "db")
    done, rates = 0, {}
    try:
        for size, count in ((5_000, 20_000), (1, 500), (5_000, 50_000), (1, 1_500)):
            (work / "m.jsonl").write_bytes(
                b"\n".join(map(synthetic_message, range(done, done + count)))
            )
            rates[size] = count / timed(
                lambda n: messages_load(work / "m.jsonl", db=work / "db", batch_size=n), size
            )
            done += count
    finally:
        command("db", "stop", "--db", work / "db")
    print(
        f"messages a second: {rates[5_000]:,.0f} in batches, "
        f"{rates[1]:,.0f} singly: {rates[5_000] / rates[1]:.0f} times"
    )


def mail(work):
    """A million lines of 30 fields among 20,000 people; a third of them are RECEIVE events."""
    rng, spare = random.Random(0), ",".join(f"field-{n}" for n in range(23))
    needed = (
        "date-time,source-context,event-id,message-id,"
        "recipient-address,message-subject,sender-address"
    )
    with (work / "MSGTRK.LOG").open("w") as log:
        log.write(f"#Log-type: Message Tracking Log\n#Fields: {needed},{spare}\n")
        for n in range(1_000_000):
            sender = rng.randrange(20_000)
            to = ";".join(
                f"p{sender + rng.randrange(30)}@example.org" for _ in range(rng.randint(1, 3))
            )
            when, event = (
                f"2024-01-{n % 28 + 1:02}T10:00:{n % 60:02}.123Z",
                ("RECEIVE", "SEND", "DELIVER")[n % 3],
            )
            log.write(
                f"{when},x,{event},<{rng.getrandbits(96):x}@example.org>,{to},"
                f'"Re: a, b",p{sender}@example.org,{spare}\n'
            )
    store = ("--store", work / "mail.sqlite")
    for arguments in (("add", work / "MSGTRK.LOG"), ("export", "--out", work / "g.gexf")):
        seconds, memory = seconds_and_memory("mail", *arguments, *store)
        print(f"mail {arguments[0]}: {seconds:.1f} s, {memory / 2**20:.0f} MiB")


def gkg(work):
    """Files of 1,500 rows, each with about 55 things mentioned and 9 kB that is not read."""
    rng = random.Random(0)

    def items(count, among, form):
        return "".join(form.format(int(among * rng.random() ** 3)) for _ in range(count))

    for file in range(20):
        with (work / f"{file:02}.gkg.csv").open("w") as stream:
            for line in range(1_500):
                cells = [f"201502182300{file:02}-{line}", "20150218230000", "1", "example.org"] + [
                    ""
                ] * 23
                cells[4], cells[15], cells[17] = (
                    f"http://example.org/{line}",
                    "1,2,3,4,5,6,700",
                    "c1.1:2," * 1_300,
                )
                cells[6] = items(
                    line % 3 == 0, 5_000, "KILL#2#people#4#Town {0}#AF#AF01#33#65#{0}#10;"
                )
                cells[10] = items(9, 5_000, "4#Town {0}#AF#AF01##33#65#{0}#10;")
                cells[8], cells[12], cells[14] = (
                    items(*n, "NAME {},10;") for n in ((40, 2_000), (5, 50_000), (4, 20_000))
                )
                stream.write("\t".join(cells) + "\n")
    for count in (2, 20):
        arguments = (
            "gkg",
            "rdf",
            *sorted(work.glob("*.csv"))[:count],
            "--out",
            work / "g.nt",
            "--json",
        )
        seconds, memory = seconds_and_memory(*arguments)
        with (work / "g.nt").open("rb") as stream:
            statements = sum(1 for _ in stream)
        print(
            f"gkg rdf, {count} files: {statements / seconds:,.0f} statements a second, "
            f"{memory / 2**20:.0f} MiB"
        )


if __name__ == "__main__":
    benchmarks = {"messages": messages, "mail": mail, "gkg": gkg}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=benchmarks)
    print(hardware())
    for chosen in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[chosen](Path(folder))
