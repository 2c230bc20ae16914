//! Tests of `runner report`. Those that need a browser are in `report/page.rs`.

mod browser;
mod page;

use crate::project::TestProject;

/// Text that would inject HTML or Markdown if it weren't escaped.
pub const MARKUP: &str = "\"'></title></script></svg><img src=x onerror=alert(1)><b>|```[a](b)";

/// A project with a finished run in `run`, which replayed `rows`. Their last column is the metric.
pub fn replayed(header: &str, rows: impl IntoIterator<Item = String>, more: &str) -> TestProject {
    let params: Vec<&str> = header.rsplit_once(',').unwrap().0.split(',').collect();
    let project = TestProject::with(&format!(
        "params.case = {{ file = 'r.csv', columns = {params:?} }}\nbackend.replay.file = 'r.csv'\nmeasure.repeat = 6\n\
         {more}"
    ));
    project.write("r.csv", rows.into_iter().fold(format!("{header}\n"), |text, row| text + &row + "\n"));
    let output = project.runner("run e.toml --out run");
    assert!(output.code <= 1, "{}", output.stderr);
    project
}

/// CSV rows of two parameters and a time, for every pair of values.
pub fn grid(across: &[u32], down: &[u32], time: impl Fn(f64, f64) -> f64) -> Vec<String> {
    let row = |a: u32, b: u32| format!("{a},{b},{}", time(a.into(), b.into()));
    across.iter().flat_map(|a| down.iter().map(|b| row(*a, *b)).collect::<Vec<_>>()).collect()
}

/// A project with a run that has [`MARKUP`] as its description, a value, a constant, a unit, a reason and a `--set`.
pub fn run_with_markup() -> TestProject {
    let project = TestProject::with(&format!(
        "description = {MARKUP:?}\nparams = {{ a = [{MARKUP:?}, '=1+1', '```'], b = [1, 2] }}\n\
         backend.command.run = ['sh', '-c', 'test {{{{ b }}}}\"$0\" != 2=1+1 || {{ echo \"$1\" >&2; exit 1; }}; \
         echo 5', '{{{{ a }}}}', '{{{{ c }}}}']\nmetrics.m = {{ regex = '(5)', unit = {MARKUP:?}, better = 'higher' \
         }}\nmeasure = {{ repeat = 2, warmup = 0 }}\n"
    ));
    let setting = format!("params.c={MARKUP:?}");
    project.runner(&format!("run e.toml --out run --set {}", shlex::try_quote(&setting).unwrap())).exits(1);
    project
}

#[test]
fn plots_follow_the_shape_of_the_grid() {
    let rows = grid(&[1, 32, 1_024, 32_768], &[1, 2], |bytes, lanes| bytes / lanes / 1e6);
    let page = replayed("bytes,lanes,time", rows, "").runner_ok("report run");
    let page = page.stdout_has("95% intervals · log axes").stdout_has(">32 KiB<").stdout_has(">lanes=2<");
    assert_eq!(page.stdout.matches(r#"class="line""#).count(), 2);
    assert!(page.stdout.find("time runs from 500 ns (bytes=1 lanes=2)").unwrap() < page.stdout.find("<svg").unwrap());

    let tuned = replayed("w,h,time", grid(&[1, 2, 3], &[1, 2], |w, h| 9.0 - w - h), "objective.minimize = 'time'");
    let page = tuned.runner_ok("report run").stdout_has("w=3 h=2 wins, with time at 4.00 s").stdout_has(">★ 4.00<");
    assert_eq!(page.stdout.matches(r#"class="cell""#).count(), 6);

    let scaling = replayed("threads,size,time", grid(&[1, 2, 4], &[10, 20], |threads, size| size / threads.sqrt()), "");
    scaling.runner_ok("report run").stdout_has(r#"class="ideal""#).stdout_has("is 2.00×, of an ideal 4×");

    let search = "objective.minimize = 'time'\nsearch = { strategy = 'random', budget = 5 }";
    let searched = replayed("w,h,time", grid(&[1, 2, 3], &[1, 2, 3], |w, h| w * h), search);
    searched.runner_ok("report run").stdout_has("best so far: time").stdout_has(">points visited<");
}

#[test]
fn no_ideal_speedup_is_drawn_for_weak_scaling() {
    let rows = grid(&[1, 2, 4], &[10], |_, size| size);
    let weak = replayed("threads,size,time", rows, "derived.cells = 'size * threads'");
    weak.runner_ok("report run --format markdown").stdout_lacks("ideal");
}

#[test]
fn the_report_table_picks_the_axes_and_names_a_slow_pair() {
    let time = |source, target| if (source, target) == (2.0, 0.0) { 3.0 } else { 1.0 };
    let rule = "report = { x = 'target', y = 'source', outliers.factor = 2 }";
    let project = replayed("source,target,time", grid(&[0, 1, 2, 3], &[0, 1, 2], time), rule);
    let markdown = project.runner_ok("report run --format markdown");
    markdown.stdout_has("source ↓  target →").stdout_has("- 3.0× worse: source=2 target=0");
    project.runner_ok("report run").stdout_has(">▲ 3.00<");
}

#[test]
fn the_terminal_html_and_markdown_give_the_same_summary() {
    let tuning = "objective = { minimize = 'time', baseline = { w = 1, h = 1 } }";
    let project = replayed("w,h,time", grid(&[1, 2], &[1, 2], |w, h| 8.0 / w / h), tuning);
    for command in ["run e.toml --out run --resume", "report run", "report run --format markdown"] {
        project
            .runner_ok(command)
            .stdout_has("w=2 h=2 wins, with time at 2.00 s. Its speed-up over the baseline is 4.00×.");
    }
}

#[test]
fn runs_with_little_to_show_get_a_report() {
    let project = TestProject::with(
        "backend.command.shell = 'echo no disk >&2; exit {{ code }}'\nparams.code = 3\nmeasure.repeat = 6\n",
    );
    project.runner("run e.toml --out failed").exits(1);
    project.runner_ok("run e.toml --out single --set params.code=0");
    let journal = project.read("single/journal.jsonl");
    let first_sample = journal.find("\"sample\":{").unwrap();
    project.write("begun/journal.jsonl", &journal[..=journal[..first_sample].rfind('\n').unwrap()]);
    for format in ["html", "markdown"] {
        let report = |run| project.runner_ok(&format!("report {run} --format {format}")).stdout_has("Processor");
        report("failed").stdout_has("No point could be measured.").stdout_has("exit code 3: no disk");
        report("single").stdout_has("time of each sample");
        let begun = report("begun").stdout_has("Nothing has been measured yet.");
        begun.stdout_has("unfinished, with 1 planned point not yet visited");
    }
    project.runner("report nowhere").exits(2).stderr_has("nowhere doesn't exist");
    project.runner("report single --metric tmie").exits(2).stderr_has("`time`");
    project.runner_ok("report single --metric max_rss").stdout_has("max_rss of each sample");
    project.runner("report single --threshold 5%").exits(2).stderr_has("`--threshold` doesn't apply");
    project.runner("report single --out single/journal.jsonl").exits(2).stderr_has("journal");
    project.runner("show single --format html").exits(2).stderr_has("runner report");
}

#[test]
fn markdown_escapes_the_users_text() {
    let project = run_with_markup();
    for command in ["report run", "report run run --metric m", "compare run run --metric m"] {
        let output = project.runner_ok(&format!("{command} --format markdown"));
        let text = output.stdout_has(r"&lt;b&gt;\|\`\`\`\[a\](b)").stdout;
        // Plots are in code fences, where text needs no escaping. A fence ends at the first line of as many backticks.
        let (mut prose, mut fence) = (String::new(), None);
        for line in text.lines() {
            match fence {
                Some(opening) => fence = fence.filter(|_| !line.trim_start().starts_with(opening)),
                None if line.starts_with("```") => fence = line.strip_suffix("text"),
                None => prose += line,
            }
        }
        assert!(!prose.contains("<img") && !prose.contains("[a]"), "{prose}");
    }
}

#[test]
fn markdown_fits_a_comment_and_keeps_the_regressions() {
    let rows =
        |slow: f64| (0..400).map(move |n| format!("{}{n},{}", "<é>".repeat(30), if n == 399 { slow } else { 1.0 }));
    let project = replayed("name,time", rows(1.0), "");
    let samples = |slow| rows(slow).map(|row| format!("{row}\n").repeat(12)).collect::<String>();
    project.write("old.csv", format!("name,time\n{}", samples(1.0)));
    project.write("new.csv", format!("name,time\n{}", samples(2.0)));
    let assert_fits = |command: &str, code| {
        let output = project.runner(&format!("{command} --format markdown")).exits(code);
        let left_out = 400 - output.stdout.lines().filter(|line| line.starts_with("| &lt;")).count();
        assert!((50_000..65_536).contains(&output.stdout.len()), "{}", output.stdout.len());
        output.stdout_has(&format!("Left out to fit a comment: {left_out} of 400 rows."))
    };
    assert_fits("report run", 0).stdout_has("### Machine");
    assert_fits("report old.csv new.csv", 0).stdout_has("| worse |");
    assert_fits("compare old.csv new.csv", 1).stdout_has("| worse |").stdout_has("1 worse, 399 same");
}

#[test]
fn a_run_against_a_revision_is_reported_with_the_verdicts_that_it_gave() {
    let project = TestProject::with(
        "params.n = [1, 2, 3]\nmetrics.time.regex = '(.+)'\nbackend.command.run = ['sh', 'job.sh', '{{ n }}']\n",
    );
    project.write("job.sh", "echo 100\n");
    project.shell_ok("git init -q && git add job.sh && git commit -qm first");
    project.write("job.sh", "case $1 in 1) echo 103;; 2) echo 120;; *) echo broken >&2; exit 1;; esac\n");
    let answer = "time at 3 points: 1 worse, 1 same, 1 missing.";
    project.runner("run e.toml --against HEAD --threshold 5% --out run --format markdown").exits(1).stdout_has(answer);
    project.runner_ok("report run").stdout_has(answer).stdout_has("beyond 5%").stdout_has("exit code 1: broken");
    project.runner_ok("report run --threshold 1% --out r.md");
    assert!(project.read("r.md").contains("**time at 3 points: 2 worse, 1 missing.**"));
    project.runner("report run --test mood").exits(2).stderr_has("`--test` doesn't apply");
}

#[test]
fn a_report_holds_no_absolute_path_and_no_user_name() {
    let project = TestProject::with(
        "description = 'Reads /srv/people/grace/notes.txt'\n\
         params.input = ['/srv/people/grace/a.dat', '/mnt/secret/sets/b.dat', '/mnt/secret/sets/c.dat']\n\
         backend.command.run = ['sh', '-c', 'case $0 in *c.dat) echo \"grace lacks $0\" >&2; exit 1; \
         esac', '{{ input }}']\nmeasure.repeat = 1\n",
    );
    let project = project.env("HOME", "/srv/people/grace").env("USER", "grace");
    project.runner("run e.toml --out run --set params.more=/mnt/secret/sets/d.dat").exits(1);
    let folder = &project.path("").display().to_string();
    for sides in [format!("'{folder}run'"), format!("'{folder}run' '{folder}run'")] {
        for format in ["html", "markdown"] {
            let mut output = project.runner_ok(&format!("report {sides} --format {format}"));
            output.stdout = output.stdout.replace("&#x2f;", "/");
            let output = output.stdout_has("… lacks …/sets/c.dat");
            output.stdout_lacks("grace").stdout_lacks("/srv").stdout_lacks("secret").stdout_lacks(folder);
        }
    }
}

#[test]
fn html_goes_to_a_file_when_stdout_is_a_terminal() {
    let project = replayed("w,h,time", grid(&[1], &[1], |_, _| 1.0), "");
    let in_terminal = "python3 -c 'import os, pty; pty.spawn([os.environ[\"RUNNER\"], \"report\", \"run\"])'";
    assert_eq!(project.shell_ok(in_terminal).stdout.trim(), "Wrote run-report.html");
    assert!(project.read("run-report.html").contains("time is 1.00 s."));
}
