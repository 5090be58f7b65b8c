"""Credentials and e-mail addresses are found in any text, and ordinary text is left alone."""

import re
from pathlib import Path

import pytest

import cormel_import
from cormel_import.formats.secrets.masking import redact
from cormel_import.formats.secrets.names import is_secret_name

# All values are synthetic. What stands between « and » is a secret, and between ⟨ and ⟩ an address.
WITH_SECRETS = [
    "https://shop.example.com/basket?api_key=«made-up»&page=2",
    "/search?q=tea&key=«abc»&sig=«a%2Bb»",
    "/callback?code=«4-made-up-0042»&state=7",
    "access_token=«madeup»&page=2",
    "/file?X-Amz-Credential=«made-up»&X-Amz-Signature=«00ff»&X-Amz-Date=1",
    "/basket;jsessionid=«A1B2C3»",
    "/login?next=%2Fa%3Ftoken%3D«madeup»",
    "/login?next=https%3A%2F%2F«shop%3Amadeup»%40db",
    "cannot connect to postgres://«shop:made-up»@db.example.com/orders",
    "amqp://«shop:p@ss»@queue:5672",
    "redis://«:made/up#1»@cache:6379",
    "https://«madeup»@git.example.com/a.git",
    "shop:«made-up»@tcp(db:3306)/orders",
    "jdbc:«oracle:thin:shop/madeup»@db:1521",
    "Server=db;User Id=shop;Password=«made up, twice»;Encrypt=true",
    "Server=db;Pwd={«made;up»};",
    "AccountName=shop;AccountKey=«bWFkZS11cA==»;EndpointSuffix=x",
    "host=db password=«made&up» sslmode=off",
    "host=db password='«made up»'",
    '{"user": "ada", "clientSecret": "«made \\" up»"}',
    '{\\"password\\":\\"«madeup»\\"}',
    "{'x-api-key': ['«madeup»']}",
    "<Password>«madeup»</Password>",
    "password: «madeup»",
    "DB_PASS=«madeup» java -Dssl.keyStorePassword=«other» --token «third»",
    "curl -u shop:«madeup» host",
    "CREATE USER shop IDENTIFIED BY '«madeup»'",
    "ALTER ROLE shop PASSWORD '«madeup»'",
    "Authorization: Bearer «madeup»",
    "Authorization: Basic «c2hvcDptYWRldXA=»",
    "rejected Bearer «made-up» twice",
    "Cookie: «theme=dark; sid=madeup»",
    "invalid API key «made-up-swordfish».",
    "invalid token: «made-up-swordfish»",
    "the token is «made-up-1»",
    "expired «eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.bWFkZXVw» at noon",
    "unknown «sk" + "_live_madeup0000000000000000» or «AKIA" + "MADEUP0000000000»",
    "-----BEGIN PRIVATE KEY-----«\nbWFkZXVw\n»-----END PRIVATE KEY-----",
    "POST /reset-password/«made-up-00042»/confirm",
    "/a?pw=«madeup»&user_key=«other»&password_confirmation=«third»&api_key_v2=«fourth»&page=2",
    "/a?client_assertion=«madeup»&appid=«made0up0000»",
    "STRIPE_KEY=«madeup» DB_PW=«other» shop",
    "X-Api-Key: «madeup»",
    "api_key: «madeup»",
    "Authorization: SSWS «made-up»",
    "%7B%22password%22%3A%22«madeup»%22%7D",
    "/a?user%5Bpassword%5D=«madeup»&page=2",
    "/a?page=2&amp;key=«madeup»",
    "/a?page=2\\u0026key=«madeup»\\u0026size=9",
    "/a?token=«made%26up%20twice»&page=2",
    "{&quot;password&quot;:&quot;«madeup»&quot;}",
    "postgres:\\/\\/«shop:madeup»@db\\/orders",
    "[(b'x-api-key', b'«madeup»'), (b'accept', b'json')]",
    '["shop", "--password", "«madeup»", "-v"]',
    '{"name": "DB_PASSWORD", "value": "«madeup»"}',
    '<add key="password" value="«madeup»"/>',
    '<wsse:Password Type="text">«madeup»</wsse:Password>',
    "WHERE `password` = md5('«madeup»') OR token IN ('«other»') OR pwd LIKE '«third»'",
    "INSERT INTO users (name, password) VALUES ('«ada»', '«made''up»')",
    "INSERT INTO users (name, password) VALUES ('', '«madeup»')",
    "CREATE USER shop IDENTIFIED WITH sha256_password BY '«made up»'",
    "Key (token)=(«madeup») already exists",
    "Incorrect API key provided: «made-up-1».",
    "wrong password for user ada: «made-up-1»",
    "mysql -h db -uroot -p«madeup» shop",
    "docker login -u ada -p «madeup» host",
    "redis-cli -h cache -a «madeup» ping",
    "curl --user=shop:«madeup» host",
    "sqlplus shop/«madeup»@db",
    "password «madeup2» is wrong; api_key=«key_expired»",
    "Bearer «madeup»",
    "password: «invalid_madeup»",
    "GET /session/«made-up-value»",
    "?api_key=Bearer «m@de!up»",
    "failed\\nauth=«madeup»",
    "AUTH default «madeup»",
    "⟨ada%40example%2Ecom⟩ ⟨bob&#x40;example.com⟩ ⟨eve%2540example.com⟩",
    "GET /users/⟨ada@example.com⟩/orders",
    "GET /users?email=⟨ada%2Bshop%40mail.example.co.uk⟩&page=2",
    "no mailbox <⟨o'neil+x@example.com⟩>, '⟨zoë@exämple.org⟩'.",
    "mailto:⟨ada@example.com⟩",
    "⟨_ada@example.com⟩ and -⟨bob@example.com⟩ and ...⟨eve@example.com⟩",
]
WITHOUT_SECRETS = [
    "GET /oauth/token HTTP/1.1",
    "POST /api/tokens/{id}/refresh",
    "invalid token: expired",
    "missing bearer token",
    "password authentication failed for user shop",
    "basic validation failed",
    "dial tcp auth:8080: connection refused",
    "auth.AuthService/Login",
    "TokenService::refresh",
    "author=ada design=flat bypass=true",
    "rpc error: code = Unavailable desc = no route",
    "status code=503",
    "http://shop.example.com:8080/a?page=2",
    "shop:1.2@sha256:00ff react@18.2.0 java.lang.Object@1b6d3586",
    "duplicate key value violates unique constraint",
    "task-0123456789abcdef0123 sk-learn",
    "POST /api/auth/refresh-token /oauth/access_token /session/validate-session",
    "shop.Token/CreateAccessToken auth:validateUser",
    "Unexpected token '<' in JSON at position 0",
    "refresh token: invalid_grant",
    "Invalid token: TokenExpiredError",
    "failed to hash password: context canceled",
    "code=DEADLINE_EXCEEDED max_tokens=128000 auth=true",
    "SELECT a FROM users WHERE token = ? AND password = $1",
    "INSERT INTO users (name, city) VALUES ('Ada', 'Cork')",
    "missing fields ['password', 'email']",
    "no token (from the cache)",
    "GET /img/logo@2x.png",
    "mysql -h db -p shop; mkdir -p logs",
]


@pytest.mark.parametrize("marked", WITH_SECRETS)
def test_a_secret_is_masked_and_the_rest_stays(marked):
    expected = re.sub("⟨.*?⟩", "[e-mail]", re.sub("(?s)«.*?»", "[secret]", marked))
    assert redact(re.sub("[«»⟨⟩]", "", marked)) == expected
    assert redact(expected) == expected
    assert redact(numbered := expected.replace("[secret]", "[secret 12]")) == numbered


@pytest.mark.parametrize("text", WITHOUT_SECRETS)
def test_ordinary_text_stays(text):
    assert redact(text) == text


def test_a_fields_name_tells_a_credential():
    secret = ["http.request.header.x-auth", "http.request.header.x_shop_key", "session.id"]
    secret += ["db.pass", "userPin", "webhook.signature", "X-CSRF", "stripe.apiKey"]
    plain = ["author", "auth.method", "cache.key", "http.request.header.x-tenant", "shipping"]
    assert [name for name in secret + plain if is_secret_name(name)] == secret


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "a@",
        "@a.",
        "://",
        "://a:",
        "%2Ba",
        "a'",
        "token ",
        'token "',
        "key=",
        "pwd: ",
        "sk-",
        "eyJ",
        "bearer a",
        "a:",
        "%3A%2F%2F",
        "-u a",
        "token/",
        "?code=a.",
        "token:a:",
        "cookie:a ",
        "token {",
    ],
)
def test_an_address_is_found_after_a_long_repetitive_text(unit):
    text = unit * (50_000 // len(unit)) + "\n ada@example.com"
    assert "ada" not in redact(text)


def test_no_pattern_repeats_a_group_possessively():
    """Before 3.11.5, Python can match `(...)++` wrongly. An atomic group, `(?>(...)+)`, is safe."""
    sources = Path(cormel_import.__file__).parent.rglob("*.py")
    possessive = re.compile(r"\)([*+?]|\{[0-9,]*\})\+")
    assert [path.name for path in sources if possessive.search(path.read_text())] == []
