"""The viewer: Streamlit pages and Plotly figures over the collector's analysis."""
