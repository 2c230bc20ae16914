//! Tests of the HTML report in a real browser.

use serde_json::json;

use super::browser::Browser;
use super::{MARKUP, replayed, run_with_markup};

/// The CSS selector of the table that has a filter box.
const TABLE: &str = ".rows:has(input)";

#[test]
fn the_table_sorts_filters_and_pages_without_the_network() {
    // Times fall as `n` grows. They span two units, and neighbours differ by less than the page shows. Point 7 fails.
    let time = |n: u32| if n < 100 { 2.0 } else { 0.002 } * (1.0 - f64::from(n) * 1e-5);
    let row = |n: u32| {
        let time = if n == 7 { String::new() } else { time(n).to_string() };
        format!("{n},{},{time}", if n.is_multiple_of(2) { "even" } else { "odd one" })
    };
    let project = replayed("n,kind,time", (1..=150).map(row), "");
    project.runner_ok("report run --out r.html").stderr_has("r.html");
    let mut browser = Browser::start(&project);
    browser.open("r.html");
    let first_column = |browser: &mut Browser<'_>| browser.texts(&format!("{TABLE} td:first-child"));
    let status = |browser: &mut Browser<'_>| browser.texts("[role=status]").concat();
    assert_eq!(browser.texts(&format!("{TABLE} th")), ["n", "kind", "status", "samples", "time", "reason"]);
    assert_eq!((first_column(&mut browser).len(), &*status(&mut browser)), (100, "1–100 of 150 rows"));

    let time = format!("{TABLE} th:nth-child(5)");
    browser.click(&time);
    assert_eq!(first_column(&mut browser)[..3], ["150", "149", "148"]);
    browser.click("[aria-label='Later rows']");
    assert_eq!(first_column(&mut browser)[47..], ["2", "1", "7"]);
    browser.click(&time);
    assert_eq!(first_column(&mut browser)[5..7], ["6", "8"]);
    browser.click(&format!("{TABLE} th:nth-child(2)"));
    assert_eq!(first_column(&mut browser)[..2], ["2", "4"]);
    browser.click(&format!("{TABLE} th:nth-child(1)"));
    assert_eq!(first_column(&mut browser)[8..11], ["9", "10", "11"]);

    for (filter, found) in [
        ("FAILED", &["7"][..]),
        ("n=15", &["15"]),
        ("n <= 4 kind!=even", &["1", "3"]),
        ("time<5ms n<103", &["100", "101", "102"]),
        ("time>1 n>97 kind=\"odd one\"", &["99"]),
        ("nowhere", &[]),
    ] {
        browser.filter(filter);
        assert_eq!(first_column(&mut browser), found, "{filter}");
    }
    assert_eq!(status(&mut browser), "0 rows (of 150)");
    browser.filter("time<5kg");
    assert!(status(&mut browser).contains("time needs a number"));
    browser.assert_no_requests_or_errors();
}

#[test]
fn the_page_escapes_the_users_text_and_fits_a_phone_in_both_themes() {
    let project = run_with_markup();
    project.runner_ok("report run --out run.html");
    project.runner_ok("compare run run --metric m --format html --out two.html");
    let mut browser = Browser::start(&project);
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    let mut backgrounds = Vec::new();
    for (page, theme) in [("run.html", "light"), ("two.html", "dark")] {
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": theme}]});
        browser.call("Emulation.setEmulatedMedia", media);
        browser.open(page);
        // Sorting makes the page's script draw the rows, so that its escaping is tested too.
        browser.click(&format!("{TABLE} th"));
        assert_eq!(browser.evaluate("document.querySelectorAll('img, b, [onerror]').length"), 0);
        assert_eq!(browser.evaluate("document.title"), MARKUP);
        for selector in ["h1", "td", "td.long", "dd", "svg title"] {
            assert!(browser.texts(selector).iter().any(|text| text.contains(MARKUP)), "{selector} of {page}");
        }
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
        browser.assert_no_requests_or_errors();
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
}
