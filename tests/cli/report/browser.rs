//! Drives headless Chromium through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::project::TestProject;

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update '--host-resolver-rules=MAP * ~NOTFOUND'";

pub struct Browser<'l> {
    project: &'l TestProject,
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session_id: Option<Value>,
    last_call_id: u64,
    /// The messages received since the page was opened.
    events: Vec<Value>,
}

impl<'l> Browser<'l> {
    pub fn start(project: &'l TestProject) -> Self {
        let sandbox = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
        // Chromium reads descriptor 3 and writes descriptor 4. The time limit turns a hang into a failure.
        let script = format!(
            "exec timeout 300 chromium {FLAGS} {sandbox} \
             --user-data-dir=\"$PROJECT/chromium\" 3<&0 4>&1 </dev/null >chromium.log 2>&1"
        );
        let mut chromium =
            project.command("sh").args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut browser = Self { project, chromium, replies, session_id: None, last_call_id: 0, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut session = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session_id = Some(session["sessionId"].take());
        for domain in ["Page", "Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.replies.read_until(0, &mut bytes).unwrap();
        let log = || self.project.read("chromium.log");
        assert!(bytes.pop().is_some(), "Chromium ended; `scripts/setup` installs it\n{}", log());
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_ne!(message["method"], "Page.javascriptDialogOpening", "the page ran a user's text");
        self.events.push(message.clone());
        message
    }

    /// Calls a DevTools method, and returns its result.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_call_id += 1;
        let mut message = json!({"id": self.last_call_id, "method": method, "params": params});
        self.session_id.iter().for_each(|session_id| message["sessionId"] = session_id.clone());
        // A failed write means that Chromium has ended, which `receive` reports with its log.
        drop(self.chromium.stdin.as_mut().unwrap().write_all(format!("{message}\0").as_bytes()));
        loop {
            let mut reply = self.receive();
            if reply["id"] == self.last_call_id {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    pub fn open(&mut self, file: &str) {
        self.events.clear();
        self.call("Page.navigate", json!({"url": format!("file://{}", self.project.path(file).display())}));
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

    /// Clicks with real mouse events, so that an element that is hidden or covered can't be clicked.
    pub fn click(&mut self, selector: &str) {
        let middle = self.evaluate(&format!(
            "{{ const found = document.querySelector({selector:?}); 
                found.scrollIntoView({{block: 'center', inline: 'center'}});
                const box = found.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Replaces the text in the table's filter box.
    pub fn filter(&mut self, text: &str) {
        self.click("input");
        self.evaluate("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Checks that the page requested nothing but itself, threw no exception and logged nothing.
    #[track_caller]
    pub fn assert_no_requests_or_errors(&mut self) {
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
        // `wait` closes the pipe, which makes Chromium exit.
        drop(self.chromium.wait());
    }
}
