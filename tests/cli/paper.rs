//! Tests of figures and tables for a paper, and of the format that the ending of `--out` selects.

use serde_json::{Value, json};

use crate::project::{TestProject, capture};
use crate::report::{MARKUP, grid, replayed, run_with_markup};

/// Prints the tag, the attributes and the text of each element of an XML file.
const READ_XML: &str = "import json, sys, xml.etree.ElementTree as xml
print(json.dumps([dict(e.attrib, tag=e.tag, text=e.text) for e in xml.parse(sys.argv[1]).iter()]))";
const SVG: &str = "{http://www.w3.org/2000/svg}";

/// The elements of an SVG file, from its root on.
struct Figure(Vec<Value>);

impl Figure {
    /// Writes a figure, and checks that it is XML that needs no style sheet, script or other file.
    fn of(project: &TestProject, arguments: &str) -> Self {
        project.runner_ok(&format!("report {arguments} --out f.svg"));
        let elements = capture(project.command("python3").args(["-c", READ_XML, "f.svg"])).exits(0).stdout;
        let elements: Vec<Value> = serde_json::from_str(&elements).unwrap();
        for element in &elements {
            let tag = element["tag"].as_str().unwrap().strip_prefix(SVG).unwrap();
            assert!(["svg", "title", "g", "rect", "line", "path", "circle", "text"].contains(&tag), "{element}");
            for (name, value) in element.as_object().unwrap().iter().filter(|(name, _)| *name != "text") {
                let value = value.as_str().unwrap();
                assert!(!["class", "style", "href"].contains(&name.as_str()), "{element}");
                assert!(!["%", "NaN", "inf", "var("].iter().any(|it| value.contains(it)), "{element}");
            }
        }
        Self(elements)
    }

    fn all(&self, tag: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |element| element["tag"] == format!("{SVG}{tag}"))
    }

    #[track_caller]
    fn shows(&self, labels: &[&str]) {
        let texts = Vec::from_iter(self.all("text").filter_map(|element| element["text"].as_str()));
        labels.iter().for_each(|label| assert!(texts.iter().any(|it| it.contains(label)), "no {label} in {texts:?}"));
    }

    fn title(&self) -> &str {
        self.all("title").next().unwrap()["text"].as_str().unwrap()
    }
}

/// A study whose six samples of each point are 1, 2, … 6 ms, times `size` and divided by `threads`.
fn scaling() -> TestProject {
    let rows =
        (1..=6).flat_map(|k| grid(&[1, 2, 4], &[10, 20], move |threads, size| f64::from(k) * size / threads / 1e3));
    let project = TestProject::with(
        "params = { threads = [1, 2, 4], size = [10, 20] }\nbackend.replay.file = 'r.csv'\n\
         measure = { repeat = 6, warmup = 0 }\n",
    );
    project.write("r.csv", rows.fold("threads,size,time\n".to_owned(), |text, row| text + &row + "\n"));
    project.runner_ok("run e.toml --out run");
    project
}

#[test]
fn a_figure_has_its_points_where_its_axes_say_and_reads_without_colour() {
    let project = replayed("bytes,lanes,time", grid(&Vec::from_iter(1..=16), &[1, 2], |x, lanes| x / lanes), "");
    let figure = Figure::of(&project, "run --width 3.5in");
    assert_eq!(figure.0[0]["width"], "88.90mm");
    figure.shows(&["time", "bytes", "lanes=1", "lanes=2", "95% intervals"]);
    let length = |element: &Value, name: &str| element[name].as_str().unwrap().parse::<f64>().unwrap();
    let tick = |label: &str| length(figure.all("text").find(|it| it["text"] == label).unwrap(), "y");
    let dots = Vec::from_iter(figure.all("circle").map(|dot| length(dot, "cy")));
    assert_eq!([dots[4], dots[14]], [tick("5 s"), tick("15 s")]);
    let lines = figure.all("path").filter(|path| path["fill"] == "none");
    assert_eq!(Vec::from_iter(lines.map(|line| line["stroke-dasharray"].is_null())), [true, false]);
}

#[test]
fn every_kind_of_plot_makes_a_figure() {
    let rows = || grid(&[1, 2, 3], &[1, 2], |w, h| 9.0 - w - h);
    let tuned = replayed("w,h,time", rows(), "objective.minimize = 'time'");
    Figure::of(&tuned, "run").shows(&["★ 4.00", "winner"]);
    Figure::of(&tuned, "run run").shows(&["w=3 h=2", "shaded band"]);
    let search = "objective.minimize = 'time'\nsearch = { strategy = 'random', budget = 5 }";
    Figure::of(&replayed("w,h,time", rows(), search), "run --plot 'best so far'").shows(&["points visited"]);
    let front = "metrics.cost = { expr = 'w * h', better = 'lower' }\nobjective.minimize = ['time', 'cost']";
    Figure::of(&replayed("w,h,time", rows(), front), "run").shows(&["cost", "time", "front"]);
    let bars = replayed("tool,time", ["gzip,1".into(), "xz,3".into()], "");
    Figure::of(&bars, "run").shows(&["tool=gzip", "3.00 s"]);
}

#[test]
fn long_labels_can_be_told_apart_in_print() {
    let long = "datasets/a-rather-long-folder/and-another-long-folder/with-yet-another-one/matrix";
    let bars = replayed("input,time", [format!("{long}_one,1"), format!("{long}_two,3")], "");
    let figure = Figure::of(&bars, "run --width 85mm");
    let all: String = figure.all("text").filter_map(|element| element["text"].as_str()).collect();
    assert!(all.contains(&format!("{long}_one")) && all.contains(&format!("{long}_two")), "{all}");
    let rows = ["one,a,1", "one,b,2", "two,a,3", "two,b,4"].map(|row| format!("{long}_{row}"));
    let heat_map = replayed("input,mode,time", rows, "objective.minimize = 'time'");
    Figure::of(&heat_map, "run").shows(&["_one", "_two"]);
}

#[test]
fn a_plot_is_chosen_by_its_number_or_its_title() {
    let project = scaling();
    let listed = project.runner_ok("report run --out f.svg").stderr_has("This is plot 1").stderr;
    let second = listed.lines().find_map(|line| line.strip_prefix("   2  ")).unwrap();
    assert_eq!(Figure::of(&project, "run --plot 2").title(), second);
    assert_ne!(Figure::of(&project, "run --plot 1").title(), second);
    Figure::of(&project, "run --plot speed-up").shows(&["ideal", "threads"]);
    project.runner_ok("report run --format svg --plot 1").stdout_has("<svg xmlns").stderr_lacks("This is plot");
    for (flags, message) in [
        ("--plot 0 --out new.svg", "there is no plot `0`"),
        ("--plot nothing --out new.svg", second),
        ("--width 5 --out new.svg", "85mm"),
        ("--width 1mm --out new.svg", "from 60mm"),
        ("--plot 1 --out new.html", "are for a figure"),
    ] {
        project.runner(&format!("report run {flags}")).exits(2).stderr_has(message);
    }
    let failed = TestProject::once("backend.command.run = ['false']");
    failed.runner("run e.toml --out run").exits(1);
    failed.runner("report run --out new.svg").exits(2).stderr_has("no plot");
    assert!(!project.path("new.svg").exists() && !failed.path("new.svg").exists());
}

#[test]
fn the_users_text_stays_text_in_a_figure() {
    let project = run_with_markup();
    for arguments in ["run", "run --metric m", "run run --metric m"] {
        Figure::of(&project, arguments).shows(&[&MARKUP[..10]]);
    }
    let controls = replayed("name,time", ["a\u{1}\u{ffff}&amp;]]>,1".into(), "b,2".into()], "");
    Figure::of(&controls, "run").shows(&["a \u{fffd}&amp;]]>"]);
}

#[test]
fn columns_come_in_the_order_given_with_their_intervals() {
    let project = scaling();
    let show = |flags: &str| project.runner_ok(&format!("show run --where 'threads == 1' {flags}")).stdout;
    assert_eq!(
        show("--columns time,size,status --format markdown"),
        "| time | size | status |\n| ---: | ---: | --- |\n| 35.0 ms ±71% | 10 | ok |\n| 70.0 ms ±71% | 20 | ok |\n"
    );
    assert_eq!(show("--columns size,time_max --format csv"), "size,time_max\n10,0.06\n20,0.12\n");
    assert!(show("--columns time_low,time").contains("10.0 ms  35.0 ms ±71%"));
    assert_eq!(project.rows("show run --samples --columns threads --where 'threads == 4'")[0], json!({"threads": 4}));
    project.runner("show run --columns tmie").exits(2).stderr_has("`time`");
    project.runner("show run --columns time,time").exits(2).stderr_has("twice");
    project.runner("show run --columns time --format t4").exits(2).stderr_has("fixed fields");
}

#[test]
fn markdown_has_the_columns_of_the_terminal() {
    let project = scaling();
    for command in ["show run", "show run --wide", "compare run run", "compare run run --wide"] {
        let terminal = project.runner_ok(command).stdout;
        let markdown = project.runner_ok(&format!("{command} --format markdown")).stdout;
        let headings = markdown.lines().find(|line| line.starts_with('|')).unwrap().replace('|', " ");
        assert!(headings.split_whitespace().eq(terminal.lines().next().unwrap().split_whitespace()), "{markdown}");
    }
}

#[test]
fn latex_has_units_and_intervals_and_keeps_text_as_text() {
    let project = scaling();
    project.runner_ok("show run --where 'threads == 1' --columns size,time --out t.tex");
    let table = "\\begin{tabular}{rrc}\n\\toprule\nsize & time (ms) & 95\\% CI \\\\\n\\midrule\n\
                 10 & 35.0 & {[10.0, 60.0]} \\\\\n20 & 70.0 & {[20.0, 120.0]} \\\\\n\\bottomrule\n";
    assert!(project.read("t.tex").contains(table), "{}", project.read("t.tex"));

    let rows = [r"\input{x}%_&#$^~,-1.5e-7,2".into(), "[2pt]--<|>αω,3,1000000".into()];
    replayed("a_b,c,time", rows, "")
        .runner_ok("show run --columns a_b,c --format latex")
        .stdout_has(r"a\_b & c \\")
        .stdout_has(r"\textbackslash{}input\{x\}\%\_\&\#\$\textasciicircum{}\textasciitilde{} & $-1.5\times10^{-7}$ \\")
        .stdout_has(r"{[}2pt]-{}-\textless{}\textbar{}\textgreater{}$\alpha$$\omega$ & 3");
}

#[test]
fn a_file_gets_the_format_that_its_ending_names_or_is_not_written() {
    let project = replayed("n,m,time", ["1,5,1".into(), "2,6,2".into()], "objective.minimize = 'time'");
    project.runner_ok("best e.toml");
    let marks = [
        ("csv", ","),
        ("JSON", "[\n"),
        ("parquet", "PAR1"),
        ("md", "| ---"),
        ("tex", "\\begin{tabular}"),
        ("html", "<html"),
        ("svg", "<svg xmlns"),
        ("h", "#define n 1"),
        ("sh", "n=1"),
        ("pdf", ""),
        ("xlsx", ""),
        ("csv.gz", ""),
    ];
    for (command, endings) in [
        ("show run", "csv JSON parquet md tex"),
        ("query 'select * from points' run", "csv JSON parquet md tex"),
        ("plan e.toml", "csv JSON parquet md tex"),
        ("status run", "csv JSON parquet md tex"),
        ("compare run run", "csv JSON parquet md tex html"),
        ("best e.toml", "csv JSON parquet md tex h sh"),
        ("report run", "md html svg"),
    ] {
        for (ending, mark) in marks {
            let (file, is_written) = (format!("out.{ending}"), endings.split(' ').any(|it| it == ending));
            project.runner(&format!("{command} --out {file}")).exits(if is_written { 0 } else { 2 });
            let content = std::fs::read(project.path(&file)).ok();
            let has_mark = content.map(|bytes| String::from_utf8_lossy(&bytes).contains(mark));
            assert_eq!(has_mark, is_written.then_some(true), "{command} --out {file}");
            _ = std::fs::remove_file(project.path(&file));
        }
    }
    project.runner("show run --format csv --out t.json").exits(2).stderr_has("doesn't write a `.json` file");
    project.runner("report run --out f.png").exits(2).stderr_has("rsvg-convert");
    for (format, file) in [("csv", "t.txt"), ("csv", "t.dat"), ("spreadsheet", "t.csv"), ("t4", "t.json")] {
        project.runner_ok(&format!("show run --format {format} --out {file}"));
        assert_eq!(project.read(file), project.runner_ok(&format!("show run --format {format}")).stdout);
    }
}

#[test]
fn a_folder_is_not_made_under_the_name_of_a_file() {
    let project = TestProject::once("backend.command.run = ['true']");
    let commands = [
        "run e.toml",
        "time true",
        "bisect e.toml a..b",
        "promote run",
        "reproduce run",
        "export e.toml",
        "schema",
        "man",
    ];
    for command in commands {
        project.runner(&format!("{command} --out t.csv")).exits(2).stderr_has("writes a folder");
    }
    assert!(!project.path("t.csv").exists());
    for flags in ["--out t.csv/", "--out t.csv --resume", "--out sort.py", "--out v1.2"] {
        project.runner_ok(&format!("run e.toml {flags}"));
    }
}
