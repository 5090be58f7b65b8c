"""Synthetic test messages, marked so that their nodes can be removed again."""

import json

SOURCE = "menome_test_framework"
PERSON, TEAM = "TestPerson", "TestTeam"


def synthetic_message(number: int) -> bytes:
    team = {
        "NodeType": TEAM,
        "ConformedDimensions": {"Code": f"team-{number // 20}"},
        "Properties": {"SourceSystem": SOURCE},
        "RelType": "MEMBER_OF",
        "ForwardRel": True,
        "RelProps": {"Since": 2000 + number % 25},
    }
    person = {
        "NodeType": PERSON,
        "Name": f"Synthetic person {number}",
        "SourceSystem": SOURCE,
        "Priority": 1,
        "ConformedDimensions": {"Email": f"person{number}@example.org"},
        "Properties": {"Number": number},
        "Connections": [team],
    }
    return json.dumps(person).encode()
