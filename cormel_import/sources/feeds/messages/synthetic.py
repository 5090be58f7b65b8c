"""Make synthetic test messages, marked so that their nodes can be removed again."""

import json

# Every test node has this as its SourceSystem.
TEST_SOURCE_SYSTEM = "menome_test_framework"
_PEOPLE_PER_TEAM = 20


def synthetic_message(number: int) -> bytes:
    """Return the message that creates one person, as a member of a team."""
    team = {
        "NodeType": "TestTeam",
        "ConformedDimensions": {"Code": f"team-{number // _PEOPLE_PER_TEAM}"},
        "Properties": {"SourceSystem": TEST_SOURCE_SYSTEM},
        "RelType": "MEMBER_OF",
        "ForwardRel": True,
        "RelProps": {"Since": 2000 + number % 25},
    }
    person = {
        "NodeType": "TestPerson",
        "Name": f"Synthetic person {number}",
        "SourceSystem": TEST_SOURCE_SYSTEM,
        "Priority": 1,
        "ConformedDimensions": {"Email": f"person{number}@example.org"},
        "Properties": {"Number": number},
        "Connections": [team],
    }
    return json.dumps(person).encode()
