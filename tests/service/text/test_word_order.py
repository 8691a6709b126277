import pytest

from treering.graph.model import Memory, now
from treering.service.features.capture.duplicates import find_duplicate
from treering.service.text import claims
from treering.service.text.contradiction import contradicts
from treering.service.text.statements import adds_nothing

EXCHANGED = [
    ("Run the migrations before the deploy", "Run the deploy before the migrations"),
    ("Run the migrations before the deploy", "Before the migrations, run the deploy."),
    ("Always run the linter before the tests.", "Run tests before running the linter"),
    ("The gateway calls the billing service", "The billing service calls the gateway"),
    ("Copy the data from staging to production", "Copy the data from production to staging"),
    ("Replace moment with dayjs", "Replace dayjs with moment"),
    ("Port 80 maps to port 8080", "Port 8080 maps to port 80"),
    ("Use tabs in Go and spaces in Python", "Use spaces in Go and tabs in Python"),
    ("The primary is Oslo, the replica is Paris", "The primary is Paris, the replica is Oslo"),
    ("Never use raw queries, use query builders", "Never use query builders, use raw queries"),
    ("The order is build, test, sign", "The order is build, sign, test"),
    ("Pipeline: lint -> build", "Pipeline: build -> lint"),
    ("Back up with `rsync data mirror`", "Back up with `rsync mirror data`"),
    ("It is nightly. Flags override settings. Ask Ann.", "It is nightly. Settings override flags. Ask Ann."),
    ("先迁移数据库再部署服务", "先部署服务再迁移数据库"),
    ("订单服务依赖库存服务", "库存服务依赖订单服务"),
    ("把数据从测试环境同步到生产环境", "把数据从生产环境同步到测试环境"),
    ("部署之前运行迁移", "迁移之前运行部署"),
]
MOVED = [
    ("Run the migrations before the deploy", "Before the deploy, run the migrations"),
    ("Run the linter and the tests before you push", "Run the tests and the linter before you push"),
    ("The service supports csv, json and yaml", "The service supports yaml, json and csv"),
    ("Copy the data from staging to production", "Copy the data to production from staging"),
    ("Use tabs in makefiles, use spaces in scripts", "Use spaces in scripts, use tabs in makefiles"),
    ("In staging, run the tests with pytest", "With pytest, run the tests in staging"),
    ("Our database is postgres", "postgres is our database"),
    ("The cache stores sessions", "Sessions are stored in the cache"),
    ("提交之前运行测试和检查", "提交之前运行检查和测试"),
    ("在生产环境我们使用缓存", "我们在生产环境使用缓存"),
]


@pytest.mark.parametrize(("one", "other"), EXCHANGED)
def test_an_exchange_is_a_conflict_and_no_repeat(one, other):
    for old, new in (one, other), (other, one):
        assert contradicts(old, new)
        assert not (adds_nothing(old, new) or claims.restates(new, old) or claims.quotes(new, old))
        assert find_duplicate(None, new, [Memory(id="m1", project="shop", text=old, created_at=now())]) is None


@pytest.mark.parametrize(("one", "other"), MOVED)
def test_a_moved_phrase_is_a_repeat_and_no_conflict(one, other):
    for old, new in (one, other), (other, one):
        assert adds_nothing(old, new) and not contradicts(old, new)


@pytest.mark.parametrize(("one", "other"), [EXCHANGED[3], EXCHANGED[-3]])
def test_both_statements_reach_the_pack_as_a_conflict(api, one, other):
    first, second = api.remember(one), api.remember(other)
    assert [each["id"] for each in api.get(f"/memories/{second}")["conflicts"]] == [first]
    assert {first, second} <= {item["id"] for item in api.recall(one)["items"]}
