"""A real server on loopback, with real clients."""

import http.client
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import openai
import pytest

import textcontrast as tc
from textcontrast.search.server.guard import MAX_BODY_BYTES

MARKUP = "w9 <img src=x onerror=document.title='ran'> <b>bold</b>"


@contextmanager
def serving(*arguments):
    launch = [sys.executable, "-m", "textcontrast", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(launch, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
        finally:
            server.kill()


@pytest.fixture(scope="module")
def paths(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    for name, kind in (("base", "bert"), ("tuned", "mpnet")):
        with tc.Index(folder / name, tiny(kind)) as index:
            index.add(["w1 w2", "w3 w4", MARKUP], ["one", "two", "<i>three</i>"], [{"n": 1}, {"n": 2}, {"n": 3}])
    return folder / "base", folder / "tuned"


@pytest.fixture(scope="module")
def port(paths):
    with serving(*paths) as port:
        yield port


@pytest.fixture(scope="module")
def locked_port(paths):
    with serving(paths[0], "--api-key", "sesame") as port:
        yield port


def ask(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request(
        "GET" if body is None else "POST",
        path,
        body and json.dumps(body),
        {"Content-Type": "application/json", **headers},
    )
    response = connection.getresponse()
    return response.status, json.load(response)


def test_the_search_api_gives_what_python_gives(port, paths):
    expected = [hit.brief() for hit in tc.Index(paths[1]).search("w3", 2, {"n": {"gte": 2}})]
    assert (
        ask(port, "/api/search", {"query": "w3", "k": 2, "where": {"n": {"gte": 2}}, "index": "tuned"})[1]["hits"]
        == expected
    )
    assert ask(port, "/api/search?q=w1+w2&k=1")[1]["hits"][0]["id"] == "one"


def test_concurrent_clients_each_get_their_own_answers(port):
    def search(number):
        query, name = [("w1 w2", "one"), ("w3 w4", "two")][number % 2]
        where = {"n": {"near": 1}} if number % 7 == 0 else None
        status, answer = ask(port, "/api/search", {"query": [query] * (1 + number % 3), "k": 1, "where": where})
        return status == 400 if where else [hits[0]["id"] for hits in answer["hits"]] == [name] * (1 + number % 3)

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(search, range(200)))


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/search", {"query": "w1", "filter": {}}, 400),
        ("/api/search", {"query": "w1", "where": {"n": {"near": 1}}}, 400),
        ("/api/search?q=w1&where=n", None, 400),
        ("/api/search", {"query": "w1", "k": 10**6}, 400),
        ("/api/search", {"query": "w1", "index": "absent"}, 404),
        ("/api/search", {"query": ["w1"] * 65}, 413),
        ("/v1/embeddings", {"input": ["w1"] * 2049}, 413),
        ("/v1/embeddings", {"input": "w" * MAX_BODY_BYTES}, 413),
        ("/v1/embeddings", {"input": [[1, 2]]}, 400),
    ],
)
def test_bad_requests_get_a_message(port, path, body, status):
    code, answer = ask(port, path, body)
    assert code == status and answer["error"]["message"]


def test_the_host_header_or_the_key_decides_who_may_ask(port, locked_port):
    assert [ask(port, "/api/indexes", Host=host)[0] for host in ("localhost:1", "[::1]:1", "localhost.example")] == [
        200,
        200,
        403,
    ]
    assert [ask(locked_port, "/api/indexes", Authorization=f"Bearer {key}")[0] for key in ("sesame", "wrong", "")] == [
        200,
        401,
        401,
    ]


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}, {"dimensions": 8}])
def test_the_openai_client(locked_port, tiny, options):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{locked_port}/v1", api_key="sesame")
    answer = client.embeddings.create(model="any", input=["w1", "w2 w3"], **options)
    expected = tc.Encoder(tiny()).encode(["w1", "w2 w3"], dim=options.get("dimensions"))
    np.testing.assert_allclose([item.embedding for item in answer.data], expected, atol=1e-6)
    assert answer.usage.prompt_tokens == 7


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_by_keyboard_on_a_phone(port, locked_port):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requested = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.locator("section")).to_have_count(2)
        page.keyboard.type(MARKUP)
        for column in page.locator("section").all():
            expect(column.locator("li").first).to_contain_text(f"<i>three</i>1.000{MARKUP}")
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        expect(page.locator("dialog mark")).to_have_text(MARKUP)
        assert page.locator("img, b, i").count() == 0 and page.title() == "Search"
        assert page.locator("body").bounding_box()["width"] <= 360

        page.goto(f"http://127.0.0.1:{locked_port}/#w1%20w2")
        page.get_by_label("API key").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("li button").first).to_have_text("one")
        assert all(url.startswith("http://127.0.0.1:") for url in requested)
