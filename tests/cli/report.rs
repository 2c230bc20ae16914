//! `runner report`.

mod browser;
mod page;

use crate::lab::Lab;

const HOSTILE: &str = "\"'></title></script></svg><img src=x onerror=alert(1)><b>|```[a](b)";

/// A lab whose folder `run` replays `rows`, of which the last column is the metric.
fn replayed(header: &str, rows: impl IntoIterator<Item = String>, more: &str) -> Lab {
    let params: Vec<&str> = header.rsplit_once(',').unwrap().0.split(',').collect();
    let lab = Lab::with(&format!(
        "params.case = {{ file = 'r.csv', columns = {params:?} }}\nbackend.replay.file = 'r.csv'\nmeasure.repeat = 6\n{more}"
    ));
    lab.write("r.csv", rows.into_iter().fold(format!("{header}\n"), |text, row| text + &row + "\n"));
    let outcome = lab.runner("run e.toml --out run");
    assert!(outcome.code <= 1, "{}", outcome.stderr);
    lab
}

fn grid(across: &[u32], down: &[u32], time: impl Fn(f64, f64) -> f64) -> Vec<String> {
    let row = |a: u32, b: u32| format!("{a},{b},{}", time(a.into(), b.into()));
    across.iter().flat_map(|a| down.iter().map(|b| row(*a, *b)).collect::<Vec<_>>()).collect()
}

/// With hostile text as the description, a value, a constant, a unit, a reason and a `--set`.
fn hostile() -> Lab {
    let lab = Lab::with(&format!(
        "description = {HOSTILE:?}\nparams = {{ a = [{HOSTILE:?}, '=1+1', '```'], b = [1, 2] }}\n\
         backend.command.run = ['sh', '-c', 'test {{{{ b }}}}\"$0\" != 2=1+1 || {{ echo \"$1\" >&2; exit 1; }}; echo 5', '{{{{ a }}}}', '{{{{ c }}}}']\n\
         metrics.m = {{ regex = '(5)', unit = {HOSTILE:?}, better = 'higher' }}\nmeasure = {{ repeat = 2, warmup = 0 }}\n"
    ));
    lab.runner(&format!("run e.toml --out run --set {}", shlex::try_quote(&format!("params.c={HOSTILE:?}")).unwrap()))
        .exits(1);
    lab
}

#[test]
fn plots_follow_the_shape_of_the_grid() {
    let sizes =
        replayed("bytes,lanes,time", grid(&[1, 32, 1_024, 32_768], &[1, 2], |bytes, lanes| bytes / lanes / 1e6), "");
    let page =
        sizes.runner("report run").exits(0).prints("95% intervals · log axes").prints(">32 KiB<").prints(">lanes=2<");
    assert_eq!(page.stdout.matches(r#"class="line""#).count(), 2);
    assert!(page.stdout.find("time runs from 500 ns (bytes=1 lanes=2)").unwrap() < page.stdout.find("<svg").unwrap());

    let tuned = replayed("w,h,time", grid(&[1, 2, 3], &[1, 2], |w, h| 9.0 - w - h), "objective.minimize = 'time'");
    let page = tuned.runner("report run").exits(0).prints("w=3 h=2 wins, with time at 4.00 s").prints(">★ 4.00<");
    assert_eq!(page.stdout.matches(r#"class="cell""#).count(), 6);

    let scaling = replayed("threads,size,time", grid(&[1, 2, 4], &[10, 20], |threads, size| size / threads.sqrt()), "");
    scaling.runner("report run").exits(0).prints(r#"class="ideal""#).prints("is 2.00×, of an ideal 4×");

    let search = "objective.minimize = 'time'\nsearch = { strategy = 'random', budget = 5 }";
    let searched = replayed("w,h,time", grid(&[1, 2, 3], &[1, 2, 3], |w, h| w * h), search);
    searched.runner("report run").exits(0).prints("best so far: time").prints(">points visited<");
}

#[test]
fn no_ideal_is_drawn_where_more_workers_get_more_work() {
    let weak =
        replayed("threads,size,time", grid(&[1, 2, 4], &[10], |_, size| size), "derived.cells = 'size * threads'");
    assert!(!weak.runner("report run --format markdown").exits(0).stdout.contains("ideal"));
}

#[test]
fn the_report_table_picks_the_axes_and_names_a_slow_pair() {
    let time = |source, target| if (source, target) == (2.0, 0.0) { 3.0 } else { 1.0 };
    let rule = "report = { x = 'target', y = 'source', outliers.factor = 2 }";
    let lab = replayed("source,target,time", grid(&[0, 1, 2, 3], &[0, 1, 2], time), rule);
    lab.runner("report run --format markdown")
        .exits(0)
        .prints("source ↓  target →")
        .prints("- 3.0× worse: source=2 target=0");
    lab.runner("report run").exits(0).prints(">▲ 3.00<");
}

#[test]
fn terminal_page_and_comment_give_one_answer() {
    let tuning = "objective = { minimize = 'time', baseline = { w = 1, h = 1 } }";
    let lab = replayed("w,h,time", grid(&[1, 2], &[1, 2], |w, h| 8.0 / w / h), tuning);
    for command in ["run e.toml --out run --resume", "report run", "report run --format markdown"] {
        lab.runner(command)
            .exits(0)
            .prints("w=2 h=2 wins, with time at 2.00 s. Its speed-up over the baseline is 4.00×.");
    }
}

#[test]
fn runs_with_little_to_show_get_a_report() {
    let lab =
        Lab::with("backend.command.shell = 'echo no disk >&2; exit {{ code }}'\nparams.code = 3\nmeasure.repeat = 6\n");
    lab.runner("run e.toml --out failed").exits(1);
    lab.runner("run e.toml --out single --set params.code=0").exits(0);
    let journal = lab.read("single/journal.jsonl");
    lab.write(
        "begun/journal.jsonl",
        &journal[..journal[..journal.find("\"sample\":{").unwrap()].rfind('\n').unwrap() + 1],
    );
    for format in ["html", "markdown"] {
        let report = |run| lab.runner(&format!("report {run} --format {format}")).exits(0).prints("Processor");
        report("failed").prints("No point could be measured.").prints("exit code 3: no disk");
        report("single").prints("time of each sample");
        report("begun")
            .prints("Nothing has been measured yet.")
            .prints("unfinished, with 1 planned point not yet visited");
    }
    lab.runner("report nowhere").exits(2).says("nowhere doesn't exist");
    lab.runner("report single --metric tmie").exits(2).says("`time`");
    lab.runner("report single --metric max_rss").exits(0).prints("max_rss of each sample");
    lab.runner("report single --threshold 5%").exits(2).says("`--threshold` doesn't apply");
    lab.runner("report single --out single/journal.jsonl").exits(2).says("journal");
    lab.runner("show single --format html").exits(2).says("runner report");
}

#[test]
fn markdown_keeps_users_text_as_text() {
    let lab = hostile();
    for command in ["report run", "report run run --metric m", "compare run run --metric m"] {
        let text =
            lab.runner(&format!("{command} --format markdown")).exits(0).prints(r"&lt;b&gt;\|\`\`\`\[a\](b)").stdout;
        // A plot's fence ends at the first line of as many backticks.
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
    let lab = replayed("name,time", rows(1.0), "");
    let samples = |slow| rows(slow).map(|row| format!("{row}\n").repeat(12)).collect::<String>();
    lab.write("old.csv", format!("name,time\n{}", samples(1.0)));
    lab.write("new.csv", format!("name,time\n{}", samples(2.0)));
    let fitted = |command: &str, code| {
        let outcome = lab.runner(&format!("{command} --format markdown")).exits(code);
        let left_out = 400 - outcome.stdout.lines().filter(|line| line.starts_with("| &lt;")).count();
        assert!((50_000..65_536).contains(&outcome.stdout.len()), "{}", outcome.stdout.len());
        outcome.prints(&format!("Left out to fit a comment: {left_out} of 400 rows."))
    };
    fitted("report run", 0).prints("### Machine");
    fitted("report old.csv new.csv", 0).prints("| worse |");
    fitted("compare old.csv new.csv", 1).prints("| worse |").prints("1 worse, 399 same");
}

#[test]
fn a_run_against_a_revision_is_reported_with_the_verdicts_that_it_gave() {
    let lab = Lab::with(
        "params.n = [1, 2, 3]\nmetrics.time.regex = '(.+)'\nbackend.command.run = ['sh', 'job.sh', '{{ n }}']\n",
    );
    lab.write("job.sh", "echo 100\n");
    lab.shell("git init -q && git add job.sh && git commit -qm first").exits(0);
    lab.write("job.sh", "case $1 in 1) echo 103;; 2) echo 120;; *) echo broken >&2; exit 1;; esac\n");
    let answer = "time at 3 points: 1 worse, 1 same, 1 missing.";
    lab.runner("run e.toml --against HEAD --threshold 5% --out run --format markdown").exits(1).prints(answer);
    lab.runner("report run").exits(0).prints(answer).prints("beyond 5%").prints("exit code 1: broken");
    lab.runner("report run --threshold 1% --out r.md").exits(0);
    assert!(lab.read("r.md").contains("**time at 3 points: 2 worse, 1 missing.**"));
    lab.runner("report run --test mood").exits(2).says("`--test` doesn't apply");
}

#[test]
fn a_report_holds_no_absolute_path_and_no_user_name() {
    let lab = Lab::with(
        "description = 'Reads /srv/people/grace/notes.txt'\n\
         params.input = ['/srv/people/grace/a.dat', '/mnt/secret/sets/b.dat', '/mnt/secret/sets/c.dat']\n\
         backend.command.run = ['sh', '-c', 'case $0 in *c.dat) echo \"grace lacks $0\" >&2; exit 1; esac', '{{ input }}']\n\
         measure.repeat = 1\n",
    );
    let lab = lab.env("HOME", "/srv/people/grace").env("USER", "grace");
    lab.runner("run e.toml --out run --set params.more=/mnt/secret/sets/d.dat").exits(1);
    let (folder, run) = (lab.path(""), lab.path("run"));
    for sides in [format!("'{}'", run.display()), format!("'{0}' '{0}'", run.display())] {
        for format in ["html", "markdown"] {
            let text =
                lab.runner(&format!("report {sides} --format {format}")).exits(0).prints("… lacks …/sets/c.dat").stdout;
            for private in ["grace", "/srv", "secret", folder.to_str().unwrap()] {
                assert!(!text.contains(private), "`{private}` in:\n{text}");
            }
        }
    }
}

#[test]
fn a_page_goes_to_a_file_where_stdout_is_a_terminal() {
    let lab = replayed("w,h,time", grid(&[1], &[1], |_, _| 1.0), "");
    let in_terminal = "python3 -c 'import os, pty; pty.spawn([os.environ[\"RUNNER\"], \"report\", \"run\"])'";
    assert_eq!(lab.shell(in_terminal).exits(0).stdout.trim(), "Wrote run-report.html");
    assert!(lab.read("run-report.html").contains("time is 1.00 s."));
}
