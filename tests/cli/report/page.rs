//! The page, as a browser shows it.

use serde_json::json;

use super::browser::Browser;
use super::{HOSTILE, hostile, replayed};

/// The table that has a filter.
const LISTING: &str = ".rows:has(input)";

#[test]
fn the_table_sorts_filters_and_pages_without_the_network() {
    // Times fall as `n` grows, across units and by less than is shown. Point 7 fails.
    let time = |n: u32| if n < 100 { 2.0 } else { 0.002 } * (1.0 - f64::from(n) * 1e-5);
    let row = |n: u32| {
        let time = if n == 7 { String::new() } else { time(n).to_string() };
        format!("{n},{},{time}", if n.is_multiple_of(2) { "even" } else { "odd one" })
    };
    let lab = replayed("n,kind,time", (1..=150).map(row), "");
    lab.runner("report run --out r.html").exits(0).says("r.html");
    let mut browser = Browser::start(&lab);
    browser.open("r.html");
    let firsts = |browser: &mut Browser<'_>| browser.texts(&format!("{LISTING} td:first-child"));
    let status = |browser: &mut Browser<'_>| browser.texts("[role=status]").concat();
    assert_eq!(browser.texts(&format!("{LISTING} th")), ["n", "kind", "status", "samples", "time", "reason"]);
    assert_eq!((firsts(&mut browser).len(), &*status(&mut browser)), (100, "1–100 of 150 rows"));

    let time = format!("{LISTING} th:nth-child(5)");
    browser.click(&time);
    assert_eq!(firsts(&mut browser)[..3], ["150", "149", "148"]);
    browser.click("[aria-label='Later rows']");
    assert_eq!(firsts(&mut browser)[47..], ["2", "1", "7"]);
    browser.click(&time);
    assert_eq!(firsts(&mut browser)[5..7], ["6", "8"]);
    browser.click(&format!("{LISTING} th:nth-child(2)"));
    assert_eq!(firsts(&mut browser)[..2], ["2", "4"]);
    browser.click(&format!("{LISTING} th:nth-child(1)"));
    assert_eq!(firsts(&mut browser)[8..11], ["9", "10", "11"]);

    for (filter, found) in [
        ("FAILED", &["7"][..]),
        ("n=15", &["15"]),
        ("n <= 4 kind!=even", &["1", "3"]),
        ("time<5ms n<103", &["100", "101", "102"]),
        ("time>1 n>97 kind=\"odd one\"", &["99"]),
        ("nowhere", &[]),
    ] {
        browser.filter(filter);
        assert_eq!(firsts(&mut browser), found, "{filter}");
    }
    assert_eq!(status(&mut browser), "0 rows (of 150)");
    browser.filter("time<5kg");
    assert!(status(&mut browser).contains("time needs a number"));
    browser.assert_quiet();
}

#[test]
fn users_text_stays_text_and_fits_a_phone_in_both_themes() {
    let lab = hostile();
    lab.runner("report run --out run.html").exits(0);
    lab.runner("compare run run --metric m --format html --out two.html").exits(0);
    let mut browser = Browser::start(&lab);
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true}),
    );
    let mut backgrounds = Vec::new();
    for (page, theme) in [("run.html", "light"), ("two.html", "dark")] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        browser.open(page);
        // So that the script has drawn the rows too.
        browser.click(&format!("{LISTING} th"));
        assert_eq!(browser.evaluate("document.querySelectorAll('img, b, [onerror]').length"), 0);
        assert_eq!(browser.evaluate("document.title"), HOSTILE);
        for selector in ["h1", "td", "td.long", "dd", "svg title"] {
            assert!(browser.texts(selector).iter().any(|text| text.contains(HOSTILE)), "{selector} of {page}");
        }
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
        browser.assert_quiet();
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
}
