<?xml version="1.0"?>
<net name="onnx_Frontend_IR" version="11">
	<layers>
		<layer id="0" name="x" type="Parameter" version="opset1">
			<data shape="?,6" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="x">
					<dim>-1</dim>
					<dim>6</dim>
				</port>
			</output>
		</layer>
		<layer id="1" name="c" type="Parameter" version="opset1">
			<data shape="" element_type="boolean" />
			<output>
				<port id="0" precision="BOOL" names="c" />
			</output>
		</layer>
		<layer id="2" name="n" type="Parameter" version="opset1">
			<data shape="" element_type="i64" />
			<output>
				<port id="0" precision="I64" names="n" />
			</output>
		</layer>
		<layer id="3" name="Constant_5" type="Const" version="opset1">
			<data element_type="i64" shape="" offset="0" size="8" />
			<output>
				<port id="0" precision="I64" />
			</output>
		</layer>
		<layer id="4" name="s" type="Const" version="opset1">
			<data element_type="i64" shape="3" offset="8" size="24" />
			<output>
				<port id="0" precision="I64" names="s">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="5" name="b" type="VariadicSplit" version="opset1">
			<input>
				<port id="0" precision="FP32">
					<dim>-1</dim>
					<dim>6</dim>
				</port>
				<port id="1" precision="I64" />
				<port id="2" precision="I64">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32" names="a">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
				<port id="4" precision="FP32" names="b">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
				<port id="5" precision="FP32" names="d">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</output>
		</layer>
		<layer id="6" name="Constant_27_1" type="Const" version="opset1">
			<data element_type="boolean" shape="1" offset="32" size="1" />
			<output>
				<port id="0" precision="BOOL">
					<dim>1</dim>
				</port>
			</output>
		</layer>
		<layer id="7" name="y" type="If" version="opset8">
			<else_port_map>
				<input external_port_id="2" internal_layer_id="0" />
				<output external_port_id="3" internal_layer_id="2" />
			</else_port_map>
			<then_port_map>
				<input external_port_id="1" internal_layer_id="0" />
				<output external_port_id="3" internal_layer_id="4" />
			</then_port_map>
			<input>
				<port id="0" precision="BOOL" />
				<port id="1" precision="FP32">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32" names="y">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</output>
			<then_body>
				<layers>
					<layer id="0" name="d" type="Parameter" version="opset1">
						<data shape="?,2" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="a_1">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="1" name="w_compressed" type="Const" version="opset1">
						<data element_type="f16" shape="2" offset="34" size="4" />
						<output>
							<port id="0" precision="FP16" names="w">
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="w" type="Convert" version="opset1">
						<data destination_type="f32" />
						<rt_info>
							<attribute name="decompression" version="0" />
						</rt_info>
						<input>
							<port id="0" precision="FP16">
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="1" precision="FP32">
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="3" name="sum" type="Add" version="opset1">
						<data auto_broadcast="numpy" />
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32" names="sum">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="4" name="sum/sink_port_0" type="Result" version="opset1" output_names="sum">
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="0" from-port="0" to-layer="3" to-port="0" />
					<edge from-layer="1" from-port="0" to-layer="2" to-port="0" />
					<edge from-layer="2" from-port="1" to-layer="3" to-port="1" />
					<edge from-layer="3" from-port="2" to-layer="4" to-port="0" />
				</edges>
				<rt_info />
			</then_body>
			<else_body>
				<layers>
					<layer id="0" name="d_1" type="Parameter" version="opset1">
						<data shape="?,2" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="d_1">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="1" name="neg" type="Negative" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="1" precision="FP32" names="neg">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="neg/sink_port_0" type="Result" version="opset1" output_names="neg">
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="0" from-port="0" to-layer="1" to-port="0" />
					<edge from-layer="1" from-port="1" to-layer="2" to-port="0" />
				</edges>
				<rt_info />
			</else_body>
		</layer>
		<layer id="8" name="history" type="Loop" version="opset5">
			<port_map>
				<input external_port_id="2" internal_layer_id="1" />
				<output external_port_id="3" internal_layer_id="10" />
				<output axis="0" external_port_id="4" internal_layer_id="11" start="0" end="-1" stride="1" part_size="1" />
				<input external_port_id="-1" internal_layer_id="0" purpose="current_iteration" />
				<output external_port_id="-1" internal_layer_id="9" purpose="execution_condition" />
			</port_map>
			<back_edges>
				<edge from-layer="10" to-layer="1" />
			</back_edges>
			<input>
				<port id="0" precision="I64" />
				<port id="1" precision="BOOL">
					<dim>1</dim>
				</port>
				<port id="2" precision="FP32">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</input>
			<output>
				<port id="3" precision="FP32" names="z">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
				<port id="4" precision="FP32" names="history">
					<dim>-1</dim>
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</output>
			<body>
				<layers>
					<layer id="0" name="i" type="Parameter" version="opset1">
						<data shape="" element_type="i64" />
						<output>
							<port id="0" precision="I64" names="i" />
						</output>
					</layer>
					<layer id="1" name="v" type="Parameter" version="opset1">
						<data shape="?,2" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="v">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="relu" type="ReLU" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="1" precision="FP32" names="relu">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="3" name="Constant_28" type="Const" version="opset1">
						<data element_type="i64" shape="1" offset="40" size="8" />
						<output>
							<port id="0" precision="I64">
								<dim>1</dim>
							</port>
						</output>
					</layer>
					<layer id="4" name="Unsqueeze_29" type="Unsqueeze" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
							<port id="1" precision="I64">
								<dim>1</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>1</dim>
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="5" name="w_1_compressed" type="Const" version="opset1">
						<data element_type="f16" shape="2" offset="34" size="4" />
						<output>
							<port id="0" precision="FP16" names="w_1">
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="6" name="w_1" type="Convert" version="opset1">
						<data destination_type="f32" />
						<rt_info>
							<attribute name="decompression" version="0" />
						</rt_info>
						<input>
							<port id="0" precision="FP16">
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="1" precision="FP32">
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="7" name="product" type="Multiply" version="opset1">
						<data auto_broadcast="numpy" />
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>2</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32" names="product">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</output>
					</layer>
					<layer id="8" name="Constant_27_1" type="Const" version="opset1">
						<data element_type="boolean" shape="1" offset="32" size="1" />
						<output>
							<port id="0" precision="BOOL">
								<dim>1</dim>
							</port>
						</output>
					</layer>
					<layer id="9" name="Result_30" type="Result" version="opset1">
						<input>
							<port id="0" precision="BOOL">
								<dim>1</dim>
							</port>
						</input>
					</layer>
					<layer id="10" name="Result_31" type="Result" version="opset1" output_names="product">
						<input>
							<port id="0" precision="FP32">
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</input>
					</layer>
					<layer id="11" name="Result_32" type="Result" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>-1</dim>
								<dim>2</dim>
							</port>
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="1" from-port="0" to-layer="2" to-port="0" />
					<edge from-layer="1" from-port="0" to-layer="7" to-port="0" />
					<edge from-layer="2" from-port="1" to-layer="4" to-port="0" />
					<edge from-layer="3" from-port="0" to-layer="4" to-port="1" />
					<edge from-layer="4" from-port="2" to-layer="11" to-port="0" />
					<edge from-layer="5" from-port="0" to-layer="6" to-port="0" />
					<edge from-layer="6" from-port="1" to-layer="7" to-port="1" />
					<edge from-layer="7" from-port="2" to-layer="10" to-port="0" />
					<edge from-layer="8" from-port="0" to-layer="9" to-port="0" />
				</edges>
				<rt_info />
			</body>
		</layer>
		<layer id="9" name="z/sink_port_0" type="Result" version="opset1" output_names="z">
			<input>
				<port id="0" precision="FP32">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</input>
		</layer>
		<layer id="10" name="history/sink_port_0" type="Result" version="opset1" output_names="history">
			<input>
				<port id="0" precision="FP32">
					<dim>-1</dim>
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</input>
		</layer>
		<layer id="11" name="b/sink_port_0" type="Result" version="opset1" output_names="b">
			<input>
				<port id="0" precision="FP32">
					<dim>-1</dim>
					<dim>2</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="5" to-port="0" />
		<edge from-layer="1" from-port="0" to-layer="7" to-port="0" />
		<edge from-layer="2" from-port="0" to-layer="8" to-port="0" />
		<edge from-layer="3" from-port="0" to-layer="5" to-port="1" />
		<edge from-layer="4" from-port="0" to-layer="5" to-port="2" />
		<edge from-layer="5" from-port="3" to-layer="7" to-port="1" />
		<edge from-layer="5" from-port="5" to-layer="7" to-port="2" />
		<edge from-layer="5" from-port="4" to-layer="11" to-port="0" />
		<edge from-layer="6" from-port="0" to-layer="8" to-port="1" />
		<edge from-layer="7" from-port="3" to-layer="8" to-port="2" />
		<edge from-layer="8" from-port="3" to-layer="9" to-port="0" />
		<edge from-layer="8" from-port="4" to-layer="10" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
	</rt_info>
</net>
