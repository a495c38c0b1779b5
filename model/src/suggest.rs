/// The end of an error message: the near miss if there is one, else all the choices.
pub fn did_you_mean<S: AsRef<str>>(word: &str, choices: impl IntoIterator<Item = S>) -> String {
    let choices: Vec<S> = choices.into_iter().collect();
    let choices: Vec<&str> = choices.iter().map(AsRef::as_ref).collect();
    match near_miss(word, &choices) {
        Some(choice) => format!("; did you mean `{choice}`?"),
        None if choices.is_empty() => String::new(),
        None => format!("; expected one of: {}", choices.join(", ")),
    }
}

pub(crate) fn near_miss<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    if word.len() > 100 {
        return None;
    }
    let word = word.to_lowercase();
    choices
        .iter()
        .map(|choice| (strsim::osa_distance(&word, &choice.to_lowercase()), *choice))
        .filter(|(distance, choice)| *distance <= word.len().max(choice.len()) / 3)
        .min()
        .map(|(_, choice)| choice)
}
