"""Plotly figures: plain functions of analysis results, which know nothing of Streamlit."""
