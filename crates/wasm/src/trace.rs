//! Requests about the trace among the open program's profiles.

use bolt_web_core::trace::{
    BarDetail, Chart, ChartBars, ChartQuery, ChartTrack, TimeQuery, TimedRows, TraceFormat, TraceReport, TraceSummary,
};
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::{Binary, Bytes, Replies, Reply, replies};

#[wasm_bindgen]
impl Binary {
    #[wasm_bindgen(js_name = traceSummary)]
    pub fn trace_summary(&mut self) -> Reply<TraceSummary> {
        Ok(self.trace()?.summary().into_ts()?)
    }

    #[wasm_bindgen(js_name = timedFunctions)]
    pub fn timed_functions(&mut self, query: Ts<TimeQuery>, start: usize, count: usize) -> Reply<TimedRows> {
        Ok(self.trace()?.functions(&query.to_rust()?, start, count).into_ts()?)
    }

    #[wasm_bindgen(js_name = chartTracks)]
    pub fn chart_tracks(&mut self, chart: Ts<Chart>) -> Replies<ChartTrack> {
        replies(self.trace()?.tracks(chart.to_rust()?)?)
    }

    #[wasm_bindgen(js_name = chartBars)]
    pub fn chart_bars(&mut self, chart: Ts<Chart>, query: Ts<ChartQuery>) -> Reply<ChartBars> {
        Ok(self.trace()?.bars(chart.to_rust()?, &query.to_rust()?)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = chartBar)]
    pub fn chart_bar(&mut self, chart: Ts<Chart>, track: usize, span: usize) -> Reply<BarDetail> {
        Ok(self.trace()?.bar(chart.to_rust()?, track, span)?.into_ts()?)
    }

    #[wasm_bindgen(js_name = longestBar)]
    pub fn longest_bar(&mut self, id: usize) -> Result<Option<Ts<BarDetail>>, JsError> {
        Ok(self.trace()?.longest_bar(id)?.map(|bar| bar.into_ts()).transpose()?)
    }

    #[wasm_bindgen(js_name = exportTrace)]
    pub fn export_trace(&mut self, format: Ts<TraceFormat>) -> Result<Bytes, JsError> {
        let mut out = Vec::new();
        self.trace()?.exporter(format.to_rust()?)?(&mut out)?;
        Ok(Bytes(out))
    }
}

impl Binary {
    fn trace(&mut self) -> Result<TraceReport<'_>, JsError> {
        Ok(self.report()?.trace()?)
    }
}
