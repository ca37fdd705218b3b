"""The server's chat page, in headless Chromium."""

import shutil

import pytest
from harness import PACKAGE, VISION
from scripted import scripted
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait
from serving import asking, serving

HTML = ['<img src=x onerror="document.title=1">', "<script>document.title=2</script>", "<b>bold</b> &amp;"]


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--disable-background-networking",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def texts(browser, selector):
    return [one.get_property("textContent") for one in browser.find_elements(By.CSS_SELECTOR, selector)]


def wait_for_text(browser, selector):
    return WebDriverWait(browser, 60).until(lambda _: "".join(texts(browser, selector)))


def say(browser, text):
    wait_for_text(browser, "option")
    browser.find_element(By.ID, "text").send_keys(text + "\n")
    return wait_for_text(browser, "article:last-child .speed, #error")


def test_html_stays_text(browser, tmp_path):
    with serving(scripted(tmp_path, HTML)) as server:
        browser.get(home := server.url.removesuffix("v1"))
        assert "wrote" in say(browser, "<i>Hello</i>")
        assert texts(browser, ".user, .content") == ["<i>Hello</i>", "".join(HTML)]
        assert texts(browser, "main :is(img, script, b, i)") == [] and browser.title == "hexlm"
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map((one) => one.name)")
        assert fetched and all(url.startswith(home) for url in fetched)


def test_a_picture_reaches_the_model(browser):
    with serving(PACKAGE, "--context", 128) as server:
        read = []
        for pictures in ([], [VISION / "wide.png"]):
            browser.get(server.url.removesuffix("v1"))
            wait_for_text(browser, "option")
            for picture in pictures:
                browser.find_element(By.ID, "pictures").send_keys(str(picture))
            read.append(int(say(browser, "What?").split()[1]))
        assert browser.find_element(By.CSS_SELECTOR, ".user img").get_property("naturalWidth") > 0
        assert read[1] > read[0]


def test_it_asks_for_the_key(browser, tmp_path):
    with serving(scripted(tmp_path, HTML), "--api-key", "secret") as server:
        browser.get(server.url.removesuffix("v1"))
        assert "API key" in wait_for_text(browser, "#error")
        browser.find_element(By.ID, "key").send_keys("secret\t")
        assert "wrote" in say(browser, "Hello")


def test_a_message_that_is_refused_goes_back_into_the_form(browser):
    with serving(PACKAGE, "--context", 32) as server:
        browser.get(server.url.removesuffix("v1"))
        assert "the context holds 32" in say(browser, "~" * 40)
        assert browser.find_element(By.ID, "text").get_property("value") == "~" * 40


def test_only_its_own_page_may_use_the_server():
    with serving(PACKAGE) as server:
        own = f"localhost:{server.port}"
        for host, origin, status in (
            (own, f"http://{own}", 200),
            (own, "http://localhost:1", 403),
            (own, "null", 403),
            ("rebound.example", "http://rebound.example", 403),
        ):
            assert server.ask(asking("Hello"), headers={"Host": host, "Origin": origin})[0] == status
