//! Problems, submissions and their runs.

mod amendments;
mod examples;
pub mod lab;
mod pages;
mod people;
mod publishing;
mod record;
mod recovery;
mod runs;
mod sealing;
