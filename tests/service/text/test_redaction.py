import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.in_process import run

from treering.service.base import limits
from treering.service.server.mcp import render
from treering.service.text.redaction import redact
from treering.service.text.sanitize import clean

BODY = "q7Zr2Lm9" + "Xv4Tb8Nc1Kd6Wf3Hs5Jg0PyAeUo2"
PASSWORD = "tr0ub4" + "dor&3x"
GITHUB = "gh" + "p_" + BODY
JWT = "ey" + "JhbGciOiJIUzI1NiJ9." + "ey" + "JzdWIiOiIxMjM0In0." + BODY
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
LINES = ["MIIEow" + BODY + "+/abcd", BODY[::-1] + "Zz/9", "Qw3rT=="]
PEM = "\n".join([BEGIN, *LINES, END])
PREFIXES = "sk- sk-proj- sk-ant-api03- sk_live_ rk_test_ whsec_ ghp_ ghs_ github_pat_ glpat- AIza ya29. xoxb- hf_ npm_"
KEYS = [prefix + BODY for prefix in [*PREFIXES.split(), "gsk_", "xai-", "pypi-", "LTAI", f"SG.{BODY}."]]


@pytest.mark.parametrize("key", [*KEYS, "AK" + "IA" + BODY[:16].upper()])
@pytest.mark.parametrize("frame", ["use {} for it.", "用{}调用", '"line\\n{}\\n"', "X_{}"])
def test_a_providers_key_is_replaced(key, frame):
    assert redact(frame.format(key)) == frame.format("[redacted-key]")


@pytest.mark.parametrize(
    "frame",
    [
        "postgres://app:@@@db.internal:5432/shop",
        "redis://:@@@cache:6379",
        "app:@@@tcp(db:3306)/shop",
        "export DB_PASSWORD=@@ && make",
        "PGPASSWORD='@@' psql",
        "DB_PASS=@@",
        "Server=db;Pwd=@@;Database=shop",
        'password = "@@"',
        'password: str = "@@"',
        "connect(user='app', password='@@')",
        '{"user": "app", "password": "@@"}',
        '"{\\"password\\": \\"@@\\"}"',
        "db:\n  password: @@\n  port: 5432",
        "**Password:** @@",
        "<password>@@</password>",
        "tool --password @@ --verbose",
        "tool --db-password=@@",
        "mysql -u root -p@@ shop",
        "curl -s -u admin:@@ localhost",
        "CREATE USER app WITH PASSWORD '@@';",
        "The password is @@.",
        "the password for the staging db is `@@`, keep it",
        "I changed the password to @@ yesterday",
        "log in with password @@ and look",
        'key: "password=@@"',
        "token: password: @@",
        "数据库密码是@@，别外传",
        "密码：@@",
        "把密码改成了 “@@”",
        "DB_PASSWORD_PROD=@@",
        "AUTH_PASSWORD=@@",
        "keyStorePassword: @@",
        "secret.db.password=@@",
        "spring.datasource.password.replica=@@",
        "adminPassword2: @@",
        "define('DB_PASSWORD', '@@');",
        'os.getenv("DB_PASSWORD", "@@")',
        'source.setPassword("@@");',
        'const pw = process.env.DB_PASSWORD || "@@";',
        "PASSWORD: ${DB_PASSWORD:-@@}",
        "ENV DB_PASSWORD_PROD @@",
        "env:\n  - name: DB_PASSWORD\n    value: @@\n  - name: DB_HOST\n    value: db2.internal",
        '{"name": "DB_PASSWORD", "value": "@@"}',
        '<add key="SmtpPassword" value="@@" />',
        "<name>db.password</name>\n<value>@@</value>",
        'variable "db_password" {\n  type    = string\n  default = "@@"\n}',
        "password: >-\n  @@\nuser: app",
        "| DB_PASSWORD | `@@` | staging |",
        "| host | user | password |\n|---|---|---|\n| db1 | app2 | @@ |\n| db2 | app3 | none |",
        "user\tpassword\nann1\t@@",
        "requirepass @@",
        "db.internal:5432:shop:app:@@",
        'test: ["CMD", "redis-cli", "-a", "@@", "ping"]',
        'command: ["redis-server", "--requirepass", "@@"]',
        'echo "@@" | docker login -u ci --password-stdin',
        "echo 'root:@@' | chpasswd",
        "echo '@@' | sudo -S apt update",
        "sqlcmd -S db -U sa -P '@@'",
        "ldapsearch -D cn=admin -w @@",
        "openssl pkcs12 -export -passout pass:@@",
        'ConvertTo-SecureString "@@" -AsPlainText',
        "jdbc:oracle:thin:app/@@@db:1521/shop",
        'smtp.login("bot", "@@")',
        "get(url, auth=('admin', '@@'))",
        'DriverManager.getConnection(url, "app", "@@")',
        "The creds are admin / @@.",
        "auth: { user: 'bot', pass: '@@' }",
        "Password:\n```\n@@\n```",
        "<key>Password</key>\n<string>@@</string>",
        '<meta-data android:name="db.password" android:value="@@"/>',
        'psk="@@"',
        "Пароль: @@",
        "パスワード：@@",
    ],
)
def test_a_password_is_replaced_and_its_surroundings_stay(frame):
    assert redact(frame.replace("@@", PASSWORD, 1)) == frame.replace("@@", "[redacted-password]", 1)


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("Authorization: Bearer {}", BODY),
        ('-H "authorization: Basic {}"', "dXNlcjpw" + "YXNz"),
        ("headers['Authorization'] = 'token {}'", BODY),
        ("git clone https://{}@git.internal/shop", BODY),
        ("JWT_SECRET={}", "keyboard" + "cat"),
        ("X-Api-Key: {}", BODY),
        ("Cookie: {}", "sid=" + BODY),
        ("aws_secret_access_key = {}", "wJal/" + BODY),
        ("MAPS_KEY={}", BODY),
        ('"clientSecret": "{}"', BODY),
        ("GET /a?access_token={}&page=2", BODY),
        ("GET /a?key=1&token={}", BODY),
        ("my API key is {}, thanks", BODY),
        ("密钥是{}。", BODY),
        ("session {} expired", JWT),
        ("https://hooks.slack.com/services/{}", "T01/B02/" + BODY),
        ("mysql://app:{}@db/shop", "p@ss" + "w0rd"),
        ("mysql://app:{}@db/shop", "ab/cd" + "+9"),
        ("the password is {}.", "sword" + "fish"),
        ("password: {}\n", "sword" + "fish"),
        ('passphrase = "{}"', "correct horse " + "battery staple"),
        ("DB_PASSWORD={}", "Sunny.Day" + "2024"),
        ("DB_PASSWORD={}", "Xk(9" + "fj2!a"),
        ("DB_PASSWORD={}", "SuperSecret" + "Password"),
        ("密码是{}", "123" + "456"),
        ("API_KEY_PROD={}", BODY),
        ("API key:\n{}", BODY),
        ("npm config set '//npm.internal/:_authToken' '{}'", BODY),
        ("https://api.telegram.org/bot{}/getUpdates", "123456789:A" + "A" + BODY),
        ("GET /api/report?code={}", BODY),
        ('load(use_auth_token="{}")', "9fceb02d0ae598e9" + "5dc970b74767f193"),
        ("API_TOKEN={}", "4439c7f3-725c-472e" + "-a177-e93202b8d1de"),
        ("User name,Secret access key,Console link\r\nci,{},https://a.internal\r\n", "wJal/" + BODY),
        ('"name","token"\n"a, b","{}"', BODY),
        ('"registry.internal": ["auth": "{}"]', "Y2k6aHVu" + "dGVyMjIy"),
        ("    client-key-data: {}\n", "LS0tLS1C" + BODY * 9 + "=="),
        ("GET /maps?v=3&key={}", "9fceb02d0ae598e9" + "5dc970b74767f193"),
        ("Cookie: {}", "theme=dark; sid=" + BODY),
        ("curl --cookie '{}' localhost", "lang=en;sid=" + BODY),
        ('<string name="maps_api_key">{}</string>', BODY),
        ("define('AUTH_SALT', '{}');", "k;@`" + BODY + "|<+"),
    ],
)
def test_other_secrets_are_replaced(frame, secret):
    before, after = frame.split("{}")
    marker = redact(frame.format(secret)).removeprefix(before).removesuffix(after)
    assert marker in [f"[redacted-{label}]" for label in ("token", "secret", "password", "jwt", "key", "cookie")]


@pytest.mark.parametrize(
    "key",
    [
        PEM,
        PEM.replace("\n", "\r\n"),
        PEM.replace("\n", " "),
        json.dumps(PEM)[1:-1],
        json.dumps(json.dumps(PEM)[1:-1])[1:-1],
        PEM.replace("\n", "\n    12→"),
        PEM.removesuffix("\n" + END),
        json.dumps(PEM.removesuffix("\n" + END))[1:-1],
        PEM.removeprefix(BEGIN + "\n"),
        "\n".join([BEGIN, "Proc-Type: 4,ENCRYPTED", "", *LINES]),
    ],
)
def test_a_private_key_goes_whole_or_cut_off(key):
    assert redact(f"Here: {key}\nIt is for staging.") == "Here: [redacted-private-key]\nIt is for staging."


ORDINARY = [
    "the token expires in 15 minutes",
    'password = os.environ["X"]',
    "password = get_password(user); token = response.json()['token']",
    "const apiKey = process.env.OPENAI_API_KEY;",
    "connect(password=password, token=self.token, secret=db_secret)",
    "token = b64encode(pair).decode(); client(token=token).list_groups(owner)",
    "def login(password: str, token: Optional[str] = None):",
    "password: string\ntoken: OAuth2Token\n",
    "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, request 550e8400-e29b-41d4-a716-446655440000",
    "API_KEY=your-api-key-here PASSWORD=<password> TOKEN=${TOKEN} SECRET=xxxxxxxx DB_PASSWORD=$DB_PASSWORD",
    "password: ${{ secrets.DB_PASSWORD }}",
    "postgres://user:password@localhost/db and postgres://app:${PASS}@db",
    "http://localhost:5173/@vite/client and ssh://git@github.com:22/a/b",
    "Authorization: Bearer <token>, or Bearer authentication",
    "The password is hashed with bcrypt. The password is wrong. The password is required.",
    "the password is base64-encoded; the password is 12 characters long; the password is SHA-256 hashed",
    "The password is in 1Password. We send the password to Auth0 for checking.",
    '"password": "Password is required"',
    "max_tokens=4096, token_count: 120000, cache key: user:1234:profile",
    "PWD=/home/dev/shop; tests pass: 120; first_pass=True",
    "use --password-stdin, or the --password flag",
    "task-scheduler-with-a-very-long-name and sk-learn-is-a-library-for-this",
    f"A key starts with {BEGIN} and ends with {END}.",
    "Reset password PROJ-1234, then rotate token bd-a3f8e1. Reset password: OPS-77",
    'STORAGE_KEY = "todo-app-v1"; Design token: color-primary-500',
    "git switch feature/sk-142-oauth2-refresh-flow",
    "private_key: certs/server2.pem\nexistingSecret: postgres15-auth\nsecretName: tls-2024-wildcard",
    "DB_PASSWORD_FILE=/run/secrets/db1\nPASSWORD_MIN_LENGTH=12\nTOKEN_TTL=86400s\nAPI_KEY_HEADER=X-Api-Key2",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password2",
    "| variable | needed |\n|---|---|\n| API_KEY | Required |\n| DB_PASSWORD | yes |",
    "key,value\nretries,3\n9fceb02d0ae598e95dc970b74767f19372d61af8,built",
    'fields = ["password", "address2"]; auth: oauth2-proxy; proxy_pass 8096',
    "interface Pair { privateKey: Uint8Array; }",
    "Cookie: theme=dark; lang=en-GB",
    'login("ann", "password"); auth=(user, password); signIn("ann", "tenant-42"); login: ann / ben',
    "Fix password i18n strings; the password was 2FA-protected; token TTL=3600s\ntest_pass: 98.5%",
    "docker run mysql:8 -p3306",
    "Enter your password:\nDB_HOST=db1\npassword:\nsha256\ntoken:\n  expires2: 3",
    "usage := Step{TokenUsage: &checkpoint.TokenUsage{",
    "密码是必填项，密码是用 bcrypt 加密的，令牌 15 分钟后过期",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_alone(text):
    assert clean(text) == text.strip()


@pytest.mark.parametrize(
    "key",
    ["pul" + "-9fceb02d0ae598e95dc970b74767f19372d61af8", "dp" + ".pt." + BODY + "k3Vb8Qz"],
    ids=["Pulumi", "Doppler"],
)
def test_stored_text_loses_the_keys_of_further_providers(key):
    assert key in redact(f"部署用 {key} now")
    assert clean(f"部署用 {key} now") == "部署用 [redacted-key] now"


PIECES = [*ORDINARY[:6], PASSWORD, GITHUB, JWT, BEGIN, END, BODY, "password", "token", "密码", " is ", "://", "Bearer "]


@given(st.lists(st.sampled_from([*PIECES, *"=: \n\"'@\\是[]"]), max_size=14).map("".join))
def test_redacting_twice_changes_nothing(text):
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "unit",
    [
        'key,"\n',
        "pass | ",
        "key_a",
        "login(a,",
        "user a ",
        "key:\n",
        "password=",
        "token:'",
        "key:",
        "sk-",
        "eyJ-",
        "://a:",
        BEGIN + "\n",
        "A" * 20 + " ",
        "curl ",
        "--",
        "\\",
    ],
)
def test_the_longest_text_allowed_can_be_hostile(unit):
    assert GITHUB not in redact(f"{END} {unit * (limits.TEXT_CHARS // len(unit))} {GITHUB}")


def test_hooks_can_redact_without_heavy_imports():
    heavy = {"pydantic", "numpy", "kingfisher_sdk"}
    code = f"import sys, treering.service.text.sanitize; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_write_path_lets_a_secret_into_any_file(fresh):
    text = f"deploy with {GITHUB} to postgres://app:{PASSWORD}@db/shop\n{PEM}"
    name = f"ci {GITHUB[:9]}\x1b[0m{GITHUB[9:]}"
    labels = {"tags": [name], "ref": name}
    fresh.http.headers["Treering-Author"] = GITHUB
    memory = fresh.remember(text, author=name, source=name, thread=name, files=[name], **labels)
    fresh.remember_all([text], project=name)
    fresh.ok("PATCH", f"/memories/{memory}", {"tags": [f"password:\n{PASSWORD}"]})
    fresh.supersede(memory, f"now {text}", text)
    event = fresh.add(text, description=text, acceptance=[text], **labels)
    fresh.post(f"/events/{event}/claim", agent=name)
    fresh.done(event, text, constraints=[text], rejected=[{"option": "the old password", "reason": text}])
    fresh.post(f"/events/{event}/reopen", reason=text)
    fresh.post(f"/events/{event}/split", into=[f"part {text}"])
    fresh.post(f"/events/{event}/abandon", reason=text)
    fresh.post("/projects", name="shop", goal=text)
    issue = {"id": "a-1", "title": name, "notes": text, "labels": [name], "comments": [{"text": text, "author": name}]}
    fresh.post("/import", project="shop", files=[{"name": "issues.jsonl", "text": json.dumps(issue)}])
    fresh.app.maintenance.run_tasks()

    assert "postgres://app:[redacted-password]@db/shop" in fresh.get(f"/memories/{memory}")["text"]
    files = {path: path.read_bytes().lower() for path in fresh.app.home.path.rglob("*") if path.is_file()}
    assert b"[redacted-private-key]" in files[fresh.app.home.journal]
    for secret in (BODY[8:], PASSWORD, LINES[1]):
        assert [path for path, content in files.items() if secret.lower().encode() in content] == []


def test_records_that_differ_only_in_a_secret_stay_apart(api):
    keys = GITHUB, GITHUB[:-3] + "Zz9"
    assert len({api.add(f"Revoke the leaked key {key}") for key in keys}) == 2
    first, second = (api.remember(f"The deploy key is {key}") for key in keys)
    api.supersede(first, "Deploys use short-lived credentials.", "audit")
    assert api.get(f"/memories/{second}")["current"]
    by_ref = [api.remember("It was rotated.", ref=f"key {key}") for key in keys]
    found = [api.get("/memories", ref=f"key {key}", project=api.project)["memories"] for key in keys]
    assert [memory["id"] for (memory,) in found] == by_ref
    assert len(set(by_ref)) == 2


def test_a_write_with_a_secret_may_be_sent_again_and_a_guess_is_answered_once(api, monkeypatch):
    for write in api.remember, api.add:
        first = write(f"Rotate DB_PASSWORD={PASSWORD}")
        assert write(f"Rotate DB_PASSWORD={PASSWORD}") == first
        assert write("Rotate DB_PASSWORD=guess123") != first
        assert write(f"Rotate DB_PASSWORD={PASSWORD}") != first
    batch = [f"Staging has DB_PASSWORD={PASSWORD}{number}" for number in (1, 2)]
    stored = set(api.remember_all(batch))
    assert len(stored) == 2 and set(api.remember_all(batch)) <= stored
    monkeypatch.setattr(limits, "RETRY_SECONDS", 0)
    assert stored.isdisjoint(api.remember_all(batch))


def test_the_caller_is_told_what_was_redacted(api):
    text, place = f"Set DB_PASSWORD={PASSWORD} first", '"Set DB_PASSWORD=[redacted-password]"'
    files = [{"name": "MEMORY.md", "text": f"## Setup\n{text}\n"}]
    event = api.add("Set up the database")
    stored, planned, done = (
        api.post("/memories", project=api.project, text=text),
        api.post("/events/batch", project=api.project, events=[{"title": text}]),
        api.post(f"/events/{event}/done", outcome=text),
    )
    for reply in api.post("/import", project=api.project, files=files), stored, planned, done:
        assert place in reply["warnings"][-1] and PASSWORD not in json.dumps(reply)
    for shown in render.stored(stored), render.planned(planned), render.reported(done), run(api, "remember", text).err:
        assert place in shown
    assert api.post("/memories", project=api.project, text="It was [redacted-password] before.")["warnings"] == []
