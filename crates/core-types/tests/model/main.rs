//! The model's behaviour, through its public interface.

mod sharing;
mod text;
