from tests.support.judge import api as api
