use super::*;

fn two_hosts(spec: &str) -> Report {
    let mut record = record(spec);
    add(&mut record, State::Done, vec![("tux", linux())]);
    let mac = events(("macos", "aarch64"), "same", 0.04, 22_000);
    add(&mut record, State::Done, vec![("mini", mac)]);
    Report::of(&record)
}

#[test]
fn markdown_has_the_texts_tables() {
    let markdown = two_hosts(SPEC).render_with(Format::Markdown, true);
    let table = "| tables | catalog | pages | base | patched | change | 95% interval | verdict |\n\
                 | --: | --: | --: | --: | --: | --: | --: | --- |\n\
                 | 20k | clean | 500 | 455 ms |";
    assert!(
        markdown.starts_with("# grant-revoke (pgduel job 7)\n") && markdown.contains(table),
        "{markdown}"
    );
}

#[test]
fn csv_has_a_row_a_sample_and_no_formula() {
    let spec = SPEC
        .replace("'GRANT'", "'=1+1, \"x\"'")
        .replace("'clean'", "'@a'")
        .replace("catalog", "arm");
    let text = two_hosts(&spec).render(Format::Csv);
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.len(), 1 + 2 * 4 * 2 * 12);
    assert_eq!(
        lines[..2],
        [
            "job,host,tables,params.arm,measure,unit,better,arm,method,pair,value",
            "7,tux,20000,'@a,\"'=1+1, \"\"x\"\"\",s,lower,base,alternate,1,0.4"
        ]
    );
}

#[test]
fn html_leads_with_the_answer_and_draws_every_pair() {
    let html = two_hosts(SPEC).render(Format::Html);
    let answer = "On host tux, against base, arm patched is better by 12.1% on GRANT at tables=100k, catalog=bloated and by 12.1% on GRANT at tables=20k, catalog=bloated, and within 2% in 2 of 4 comparisons. On host mini,";
    assert!(html.contains(answer), "{html}");
    let marks = |section: &str| {
        let (_, rest) = html.split_once(&format!("<h2>{section}</h2>")).unwrap();
        rest.split("<h2>").next().unwrap().matches("</title></path>").count()
    };
    assert_eq!(["Change", "Scaling", "Every pair"].map(marks), [8, 16, 8 * 12]);
    assert!(html.contains("base: exponent 1.00") && !html.contains("//"));
}

#[test]
fn odd_values_and_empty_jobs_give_no_nan_in_any_format() {
    for (value, count) in [(0.0, 99), (-1.0, 99), (1e-300, 99), (1e300, 99), (1.0, 5), (1.0, 0)] {
        let mut events: Vec<_> = linux().into_iter().take(count).collect();
        for event in &mut events {
            if let Event::Round { round, .. } = event {
                round.readings[0].values = vec![value, 1e10];
            }
        }
        let mut record = record(SPEC);
        add(&mut record, State::Running, vec![("tux", events)]);
        for format in [Format::Text, Format::Markdown, Format::Csv, Format::Html] {
            let text = Report::of(&record).render(format);
            assert!(!text.contains("NaN") && !text.contains("inf"), "{value}: {text}");
        }
    }
}

#[test]
fn report_says_what_was_run_without_secrets() {
    let report = two_hosts(&format!(
        "{SPEC}\n[[setup]]\nshell = 'curl https://me:s3cret@host/rows.csv?key=s3cret'"
    ));
    for format in [Format::Text, Format::Markdown, Format::Json, Format::Html] {
        let text = report.render_with(format, true);
        assert!(
            text.contains("shell: curl https://host/rows.csv") && !text.contains("s3cret"),
            "{text}"
        );
    }
}

#[test]
fn four_numbers_fit_in_a_mail_of_30_lines() {
    let mut record = record(SPEC);
    add(&mut record, State::Done, vec![("tux", linux())]);
    let text = Report::of(&record).render(Format::Text);
    assert!(text.lines().count() <= 30, "{text}");
    insta::assert_snapshot!(text);
}

#[test]
fn table_that_is_one_column_too_wide_gives_up_only_its_margin() {
    let spec =
        SPEC.replace("20_000, 100_000", "20_000") + "[[step]]\nmeasure = 'REVOKE'\nsql = 'SELECT'";
    let mut events = linux();
    for event in &mut events {
        if let Event::Round { round, .. } = event {
            round.readings.push(Reading { measure: 1, ..round.readings[0].clone() });
        } else if let Event::Chosen { choices, .. } = event {
            choices.extend_from_within(..);
        }
    }
    let mut record = record(&spec);
    add(&mut record, State::Done, vec![("tux", events)]);
    let text = Report::of(&record).render(Format::Text);
    assert!(text.contains("\nbloated | REVOKE  | 455 ms |  397 ms | -12.1% |"), "{text}");
}

#[test]
fn charts_side_by_side_have_one_scale() {
    let html = two_hosts(SPEC).render(Format::Html);
    let section = html.split("<h2>Change</h2>").nth(1).unwrap().split("<h2>").next().unwrap();
    let ticks = |chart: &str| {
        let labels = chart.split("text-anchor=\"end\">").skip(1);
        Vec::from_iter(labels.map(|it| it.split('<').next().unwrap().to_owned()))
    };
    let [clean, bloated] =
        Vec::from_iter(section.split("<figure>").skip(1).map(ticks)).try_into().unwrap();
    assert!(clean == bloated && clean.contains(&"-10%".to_owned()), "{clean:?} {bloated:?}");
}
