mod callgrind;
mod cross;
mod options;
mod runtimes;
mod soak;
mod staying;
mod stock;
mod toy_pass;
