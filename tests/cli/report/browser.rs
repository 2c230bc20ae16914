//! Headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::lab::Lab;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update '--host-resolver-rules=MAP * ~NOTFOUND'";

pub struct Browser<'l> {
    lab: &'l Lab,
    chromium: Child,
    replies: BufReader<ChildStdout>,
    tab: Option<Value>,
    calls: u64,
    /// Since the page was opened.
    events: Vec<Value>,
}

impl<'l> Browser<'l> {
    pub fn start(lab: &'l Lab) -> Self {
        let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        // It reads descriptor 3 and writes 4. The time limit turns a hang into a failure.
        let script = format!(
            "exec timeout 300 chromium {FLAGS} {sandbox} --user-data-dir=\"$LAB/chromium\" 3<&0 4>&1 </dev/null >chromium.log 2>&1"
        );
        let mut chromium =
            lab.command("sh").args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser = Self { lab, chromium, replies, tab: None, calls: 0, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.tab = Some(
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take(),
        );
        for domain in ["Page", "Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        assert!(
            bytes.pop().is_some(),
            "Chromium ended; `scripts/setup` installs it\n{}",
            self.lab.read("chromium.log")
        );
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_ne!(message["method"], "Page.javascriptDialogOpening", "the page ran a user's text");
        self.events.push(message.clone());
        message
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        self.tab.iter().for_each(|tab| message["sessionId"] = tab.clone());
        // If it has ended, reading says so.
        drop(self.chromium.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()));
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    pub fn open(&mut self, file: &str) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", self.lab.path(file).display())}));
        while self.events.iter().all(|event| event["method"] != "Page.loadEventFired") {
            self.receive();
        }
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// The text of each element that matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("[...document.querySelectorAll({selector:?})].map(found => found.textContent)");
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// With the mouse, so that what is hidden or covered can't be clicked.
    pub fn click(&mut self, selector: &str) {
        let middle = self.evaluate(&format!(
            "{{ const found = document.querySelector({selector:?}); found.scrollIntoView({{block: 'center', inline: 'center'}});
                const box = found.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Replaces what the filter holds.
    pub fn filter(&mut self, text: &str) {
        self.click("input");
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    /// The page asked for nothing but itself, and logged no error or refusal.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.evaluate("0");
        let of = |method: &str| self.events.iter().filter(|event| event["method"] == method).collect::<Vec<_>>();
        let requests = of("Network.requestWillBeSent");
        let addresses: Vec<&str> =
            requests.iter().filter_map(|event| event["params"]["request"]["url"].as_str()).collect();
        assert_eq!(addresses.iter().filter(|address| **address != "data:,").count(), 1, "{addresses:?}");
        assert_eq!([of("Runtime.exceptionThrown"), of("Log.entryAdded")].concat(), Vec::<&Value>::new());
    }
}

impl Drop for Browser<'_> {
    fn drop(&mut self) {
        // Waiting closes its pipe, at which it ends.
        drop(self.chromium.wait());
    }
}
